"""API keys. They come from the environment and are never stored or printed."""

import hmac
import ipaddress
import os
import re
from dataclasses import dataclass, field

from streamcf.errors import ConfigError

READ_VARIABLE, WRITE_VARIABLE = "STREAMCF_READ_KEY", "STREAMCF_WRITE_KEY"
MIN_LENGTH = 16


@dataclass(frozen=True)
class Keys:
    read: tuple[bytes, ...] = field(default=(), repr=False)
    write: tuple[bytes, ...] = field(default=(), repr=False)

    @classmethod
    def for_address(cls, address: str) -> Keys:
        """The environment's keys, if they are enough for a server that listens on `address`."""
        keys = cls(_listed(READ_VARIABLE), _listed(WRITE_VARIABLE))
        if set(keys.read) & set(keys.write):
            raise ConfigError(f"{READ_VARIABLE} and {WRITE_VARIABLE} must differ")
        if not keys.read and not is_loopback(address):
            raise ConfigError(
                f"{address} can be reached from other machines, so it needs API keys: set {READ_VARIABLE}, "
                f"and {WRITE_VARIABLE} to take events, or listen on 127.0.0.1"
            )
        return keys


def is_among(offered: bytes, keys: tuple[bytes, ...]) -> bool:
    return any(hmac.compare_digest(offered, key) for key in keys)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _listed(variable: str) -> tuple[bytes, ...]:
    keys = os.environ.get(variable, "").replace(",", " ").split()
    if not all(re.fullmatch(f"[!-~]{{{MIN_LENGTH},}}", key) for key in keys):
        raise ConfigError(
            f"each key in {variable} must be at least {MIN_LENGTH} ASCII characters; "
            "`openssl rand -hex 24` makes one"
        )
    return tuple(key.encode() for key in keys)
