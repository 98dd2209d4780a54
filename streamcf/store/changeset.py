"""What one commit will write."""

from itertools import pairwise
from pathlib import Path

from rocksdict import SstFileWriter, WriteBatch

from streamcf.kernels.arrays import Array
from streamcf.store.rocks import rocks_options


class Changeset:
    """Of several changes to one key, the last stands. Ranges are deleted before all else."""

    def __init__(self) -> None:
        self.size = 0  # bytes
        self.changed_users: list[Array] = []  # the hashes of those whose history it changes
        self.ranges: list[tuple[bytes, bytes]] = []
        self._values: dict[bytes, bytes | None] = {}

    def put(self, key: bytes, value: bytes) -> None:
        self._values[key] = value
        self.size += len(key) + len(value)

    def put_runs(self, keys: list[bytes], values: Array, bounds: Array) -> None:
        """Put each key with its run of `values`."""
        data, ends = values.tobytes(), (bounds * values.itemsize).tolist()
        self._values.update(zip(keys, [data[begin:end] for begin, end in pairwise(ends)], strict=True))
        self.size += sum(map(len, keys)) + len(data)

    def delete(self, key: bytes) -> None:
        self._values[key] = None
        self.size += len(key)

    def delete_range(self, first: bytes, end: bytes) -> None:
        self.ranges.append((first, end))

    def as_batch(self) -> WriteBatch:
        batch = WriteBatch(raw_mode=True)
        for first, end in self.ranges:
            batch.delete_range(first, end)
        for key, value in self._values.items():
            if value is None:
                batch.delete(key)
            else:
                batch.put(key, value)
        return batch

    def write_table(self, path: Path) -> None:
        """Write a RocksDB table, which cannot hold `ranges`."""
        table = SstFileWriter(rocks_options())
        table.open(str(path))
        for key in sorted(self._values):
            value = self._values[key]
            if value is None:
                del table[key]
            else:
                table[key] = value
        table.finish()
