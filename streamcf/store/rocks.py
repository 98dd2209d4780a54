"""Opening a generation's RocksDB, and putting its errors into the product's words."""

import os
import re
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from rocksdict import (
    AccessType,
    BlockBasedOptions,
    DBCompactionStyle,
    DBCompressionType,
    DBRecoveryMode,
    Options,
    Rdict,
    ReadOptions,
)

from streamcf.errors import StoreDamaged, StoreError
from streamcf.store.folder import write_error

_BINDING_FILE = "rocksdict-config.json"
_HELD_TABLES = 32  # the newest, which the writer deletes soonest
_IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None  # which a full disk leaves usable
_LINK_FOLDER = re.compile(r"\S*/streamcf-reader-\w+/")
_SIGNS_OF_DAMAGE = ("Corruption", "No such file", "NotFound", "does not exist")


def rocks_options() -> Options:
    options, table = Options(raw_mode=True), BlockBasedOptions()
    table.set_bloom_filter(10, False)
    options.set_block_based_table_factory(table)
    # Fresh tables are written at once, under the writer's lock; they are compressed as they merge.
    options.set_compression_type(DBCompressionType.none())
    options.set_compaction_style(DBCompactionStyle.universal())
    options.set_level_zero_file_num_compaction_trigger(8)
    options.set_write_buffer_size(2**35)  # RocksDB must never flush on its own: see `Mark`
    options.set_arena_block_size(2**20)
    options.set_max_open_files(-1)  # a reader keeps its tables even after the writer deletes them
    options.set_max_file_opening_threads(1)
    options.set_keep_log_file_num(2)
    options.set_max_log_file_size(2**21)
    options.set_max_manifest_file_size(2**22)
    options.set_stats_dump_period_sec(0)
    return options


def open_to_write(path: Path, create: bool) -> Rdict:
    options = rocks_options()
    options.create_if_missing(create)
    return _open(path, options, AccessType.read_write())


class Links:
    """A private folder of links to a generation's files, through which to read it.

    The binding rewrites a file of its own in whatever folder it opens. Here that touches nothing shared,
    and works for a store that is read-only or on a full disk. It is closed once nothing refers to it.
    """

    def __init__(self, generation: Path) -> None:
        self._folder = TemporaryDirectory(prefix="streamcf-reader-", dir=_IN_MEMORY)
        self._path, handles = Path(self._folder.name), ExitStack()
        self.close = weakref.finalize(self, _clean_up, handles, self._folder)
        names = set(os.listdir(generation)) - {_BINDING_FILE, "LOG", "LOCK"}
        for name in names:
            (self._path / name).symlink_to(generation / name)
        # The binding closes tables with the GIL held. With these handles, `close` is what frees them.
        self._tables = sorted(generation / name for name in names if name.endswith(".sst"))
        for table in self._tables[-_HELD_TABLES:]:
            with suppress(FileNotFoundError):
                handles.callback(os.close, os.open(table, os.O_RDONLY))

    def whole(self) -> bool:
        """Whether no table has been merged away. An instance opens without a word if it misses one."""
        return all(table.exists() for table in self._tables)

    def follow(self) -> Rdict:
        """An instance that can catch up with the writer."""
        return _open(self._path, rocks_options(), AccessType.secondary(str(self._path / "secondary")))

    def read(self, past_damage: bool = False) -> Rdict:
        """What a writer would recover: the log up to its first damaged record, or all its sound records."""
        options = rocks_options()
        if past_damage:
            options.set_wal_recovery_mode(DBRecoveryMode.skip_any_corrupted_record())
        return _open(self._path, options, AccessType.read_only(error_if_log_file_exist=False))


def _clean_up(handles: ExitStack, folder: TemporaryDirectory[str]) -> None:
    handles.close()
    folder.cleanup()


def _open(path: Path, options: Options, access: AccessType) -> Rdict:
    options.set_bottommost_compression_type(DBCompressionType.lz4())
    # Unless told, rocksdict takes a column family's options from the last run, less the bloom filter.
    rocks, reading = Rdict(str(path), options, {"default": options}, access), ReadOptions()
    # Whatever is read twice is cached in a handier form.
    reading.fill_cache(False)  # type: ignore[call-arg]
    rocks.set_read_options(reading)
    return rocks


def damage_error(store: Path, what: str) -> StoreDamaged:
    return StoreDamaged(
        f"the store at {store} is damaged: {what}. Restore a backup, or replay the topics into a new store, "
        "or run `streamcf repair`, which says what is lost before it changes anything"
    )


def read_error(store: Path, error: Exception) -> StoreError:
    if any(sign in str(error) for sign in _SIGNS_OF_DAMAGE):
        return damage_error(store, _LINK_FOLDER.sub("", str(error)))
    return StoreError(f"cannot read the store at {store}: {error}")


def _write_error(store: Path, error: Exception) -> StoreError:
    return damage_error(store, str(error)) if "Corruption" in str(error) else write_error(store, error)


@contextmanager
def _reported_by(explain: Callable[[Path, Exception], StoreError], store: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if type(error) is Exception or isinstance(error, OSError):  # rocksdict raises bare exceptions
            raise explain(store, error) from error
        raise


reading, writing = partial(_reported_by, read_error), partial(_reported_by, _write_error)
