"""The parts of rejections that may hold personal data.

Each is a file beside the RocksDB, because deleting a file is enough to remove it, while taking a value out
of RocksDB for good means rewriting every table.
"""

import json
import re
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from streamcf.events.batch import Rejection
from streamcf.store import layout
from streamcf.store.changeset import Changeset

_QUOTED = re.compile(r"""(?<!\w)('(?:[^'\\]|\\.)*'?|"(?:[^"\\]|\\.)*"?)|(?<=not )-?\d\S*""")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_CELL_ENDS = re.compile(r"""[,;|\t\r\n"']|::""")
_WORD = re.compile(r"[\w.@+-]+")


def possible_ids(rejection: Rejection) -> list[str]:
    """What may be an id in a payload, which need not be JSON, or in what the cause quotes of it."""
    text = "\n".join([rejection.payload, *(quote[0] for quote in _QUOTED.finditer(rejection.cause))])
    found = {*map(str.strip, _CELL_ENDS.split(text)), *_WORD.findall(text)}
    for spelled in _STRING.findall(text):
        with suppress(ValueError):
            found.add(json.loads(spelled).encode().decode())
    return list(found - {""})


def blanked(rejection: Rejection) -> Rejection:
    """Without the payload, and without the values that the cause quotes from it."""
    return replace(rejection, payload="", cause=_QUOTED.sub("…", rejection.cause))


class Payloads:
    def __init__(self, generation: Path) -> None:
        self._folder = generation / "payloads"

    def put(self, batch: Changeset, serial: int, rejection: Rejection) -> None:
        """Write the payload now, and the rest of the rejection with the batch."""
        bare = blanked(rejection)
        batch.put(layout.numbered(layout.REJECTIONS, serial), msgspec.msgpack.encode(bare))
        if bare != rejection:
            with suppress(OSError):  # a full disk is reported by the commit
                self._folder.mkdir(exist_ok=True)
                (self._folder / str(serial)).write_bytes(msgspec.msgpack.encode(rejection))

    def completed(self, serial: int, bare: Rejection) -> Rejection:
        """The rejection with its payload, if that is still there."""
        try:
            return msgspec.msgpack.decode((self._folder / str(serial)).read_bytes(), type=Rejection)
        except FileNotFoundError, msgspec.DecodeError:
            return bare

    def remove(self, serial: int) -> None:
        (self._folder / str(serial)).unlink(missing_ok=True)

    def serials(self) -> list[int]:
        return [int(path.name) for path in self._folder.glob("*") if path.name.isdecimal()]
