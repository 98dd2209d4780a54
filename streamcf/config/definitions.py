"""The consumer definitions that come with the package."""

import tomllib
from importlib.resources import files
from importlib.resources.abc import Traversable

import msgspec

from streamcf.config.mappings import MappingConfig
from streamcf.errors import ConfigError


def installed_definition(name: str) -> Traversable | None:
    """The file of "shopify", which may also be named by its path in a checkout, "consumers/shopify.toml"."""
    stem = name.removeprefix("consumers/").removesuffix(".toml") if name.startswith("consumers/") else name
    found = (files("streamcf") / "consumers").iterdir()
    return next((file for file in found if file.name == f"{stem}.toml"), None)


def installed_mapping(name: str) -> MappingConfig:
    file = installed_definition(name)
    mappings = tomllib.loads(file.read_text("utf-8")).get("mappings", {}) if file else {}
    if name not in mappings:
        raise ConfigError(f"--mapping {name!r} needs a --config with a [mappings.{name}] section")
    return msgspec.convert(mappings[name], MappingConfig)
