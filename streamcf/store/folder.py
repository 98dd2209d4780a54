"""A store's folder: the pointer to the live generation, and writing small files safely."""

import os
import stat
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from streamcf.errors import StoreError
from streamcf.store.layout import FORMAT


class Pointer(msgspec.Struct):
    format: int
    secret: int  # keys the hash of user ids
    generation: str


class _Versioned(msgspec.Struct):
    format: int


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        if str(self.path) != str(self.path).encode(errors="replace").decode():
            raise StoreError(f"RocksDB cannot open {str(self.path)!r}, as that path is not valid UTF-8")
        self.pointer_file = self.path / "streamcf.json"
        self.mark_file = self.path / "mark"
        self.generations = self.path / "generations"
        self.inbox = self.path / "inbox"

    def exists(self) -> bool:
        try:
            return self.pointer_file.exists()
        except OSError as error:
            raise StoreError(f"cannot read {self.pointer_file}: {error.strerror}") from error

    def create(self) -> None:
        """Make the folders if need be, and close them to other accounts.

        The owner may open a store to a group afterwards, but not to everyone.
        """
        settled = self.exists() and self.pointer().format == FORMAT
        for path in (self.generations, self.inbox):
            path.mkdir(parents=True, exist_ok=True)
        for path in (self.path, self.pointer_file, self.generations, self.inbox):
            # A mounted volume's top folder may belong to someone else; all that is in it is still closed.
            with suppress(FileNotFoundError, PermissionError):
                mode = stat.S_IMODE(path.stat().st_mode)
                closed = mode & ~(0o077 if path == self.path and not settled else 0o007)
                if closed != mode:
                    path.chmod(closed)

    def pointer(self) -> Pointer:
        try:
            text = self.pointer_file.read_bytes()
            version = msgspec.json.decode(text, type=_Versioned).format
            if version > FORMAT:
                raise StoreError(
                    f"the store at {self.path} has format {version}, but this streamcf reads formats up to "
                    f"{FORMAT}; upgrade streamcf"
                )
            return msgspec.json.decode(text, type=Pointer)
        except FileNotFoundError, NotADirectoryError:
            raise StoreError(
                f"there is no store at {self.path}; `streamcf import` or `streamcf run` makes one"
            ) from None
        except (OSError, ValueError) as error:
            raise StoreError(f"cannot read {self.pointer_file}: {error}") from error

    def point_to(self, generation: str, secret: int) -> None:
        sync_folder(self.generations)
        write_atomically(self.pointer_file, msgspec.json.encode(Pointer(FORMAT, secret, generation)))


def new_generation_name() -> str:
    return time.strftime("%Y%m%d-%H%M%S-", time.gmtime()) + os.urandom(4).hex()


def write_atomically(path: Path, data: bytes) -> None:
    """After this, even a power cut leaves the whole file; before its end, none of it."""
    partial = path.with_name(path.name + ".partial")
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o660)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
        sync_folder(path.parent)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise write_error(path.parent, error) from error


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_error(path: Path, error: Exception) -> StoreError:
    if "No space left" in str(error):
        return StoreError(
            f"the disk that holds {path} is full; free some space and start again. "
            "Every acknowledged event is safe"
        )
    return StoreError(f"cannot write to {path}: {error}")
