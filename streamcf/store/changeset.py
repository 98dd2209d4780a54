"""What one commit will write."""

from concurrent.futures import Future
from itertools import pairwise
from pathlib import Path

from rocksdict import SstFileWriter, WriteBatch

from streamcf.kernels.arrays import Array
from streamcf.store.rocks import rocks_options, writing

TABLE_SUFFIX = ".incoming"
_MOST_HELD = 2**27  # bytes


class Changeset:
    """Of several changes to one key, the last stands.

    Given its generation's `folder`, it moves what it holds to a table there whenever that grows large, so
    that a first compaction never has all of its lists in memory twice.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.size = 0  # bytes
        self.changed_users: list[Array] = []  # the hashes of those whose history it changes
        self.ranges: list[tuple[bytes, bytes]] = []
        self.tables: list[Path] = []  # in the order in which they take effect
        self.awaited: list[Future[None]] = []  # writes elsewhere that must end before it takes effect
        self._folder = folder
        self._size_in_tables = 0
        self._values: dict[bytes, bytes | None] = {}

    def put(self, key: bytes, value: bytes) -> None:
        self._values[key] = value
        self._count(len(key) + len(value))

    def put_runs(self, keys: list[bytes], values: Array, bounds: Array) -> None:
        """Put each key with its run of `values`."""
        data, ends = values.tobytes(), (bounds * values.itemsize).tolist()
        self._values.update(zip(keys, [data[begin:end] for begin, end in pairwise(ends)], strict=True))
        self._count(sum(map(len, keys)) + len(data))

    def delete(self, key: bytes) -> None:
        self._values[key] = None
        self.size += len(key)

    def delete_range(self, first: bytes, end: bytes) -> None:
        """Delete the stored keys in a range in which the batch puts nothing."""
        self.ranges.append((first, end))

    def wait(self) -> None:
        while self.awaited:
            self.awaited.pop().result()

    def as_batch(self) -> WriteBatch:
        batch = WriteBatch(raw_mode=True)
        for key, value in self._values.items():
            if value is None:
                batch.delete(key)
            else:
                batch.put(key, value)
        return batch

    def write_table(self, folder: Path) -> None:
        """Move what is held in memory to one more of `tables`."""
        if not self._values:
            return
        self.tables.append(folder / f"{id(self)}-{len(self.tables)}{TABLE_SUFFIX}")
        table = SstFileWriter(rocks_options())
        with writing(folder.parent.parent):
            table.open(str(self.tables[-1]))
            for key in sorted(self._values):
                value = self._values[key]
                if value is None:
                    del table[key]
                else:
                    table[key] = value
            table.finish()
        self._values, self._size_in_tables = {}, self.size

    def _count(self, size: int) -> None:
        self.size += size
        if self._folder and self.size - self._size_in_tables > _MOST_HELD:
            self.write_table(self._folder)
