"""Finding out, before anything is written, whether a store still has every commit that it acknowledged."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from streamcf.errors import StoreDamaged
from streamcf.store.folder import Folder
from streamcf.store.mark import read_mark
from streamcf.store.records import Records
from streamcf.store.rocks import Links, damage_error, reading


class Loss(NamedTuple):
    """What was acknowledged after the last commit that can be read."""

    last_commit: int
    commits: int
    events: int
    erasures: int

    def __str__(self) -> str:
        held = f", with {self.events:,} events, {self.erasures:,} of them `forget`" if self.events else ""
        return f"the last {self.commits:,} acknowledged writes cannot be read from its log{held}"


@contextmanager
def recovered(generation: Path, past_damage: bool = False) -> Iterator[Records]:
    """The records that a writer would find, read without changing a file."""
    with reading(generation.parent.parent), closing(Links(generation)) as links:
        yield Records(links.read(past_damage), generation)


def find_loss(folder: Folder, generation: Path, records: Records) -> Loss:
    """RocksDB silently stops at a damaged record of its log, as it must at a torn last one. Two things tell
    them apart: the mark, which moves once a commit is durable, and sound records after the damaged one."""
    head, mark = records.head, read_mark(folder)
    latest = mark.commit, mark.events, mark.erasures
    if any(log.stat().st_size for log in generation.glob("*.log")):
        try:
            with recovered(generation, past_damage=True) as beyond:
                last = beyond.head
        except StoreDamaged:  # RocksDB met a sound record that does not fit what came before the damage
            last = replace(head, commit=head.commit + 1)
        latest = max(latest, (last.commit, last.events_stored, last.erasures_stored))
    had = head.commit, head.events_stored, head.erasures_stored
    return Loss(max(latest[0], head.commit), *(max(a - b, 0) for a, b in zip(latest, had, strict=True)))


def refuse_damage(folder: Folder, generation: Path) -> None:
    with recovered(generation) as records:
        loss = find_loss(folder, generation, records)
    if loss.commits:
        raise damage_error(folder.path, str(loss))
