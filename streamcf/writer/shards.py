"""All that a member of a cluster may do with its engine: choose shards, and pass lists out and in."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from streamcf.errors import StoreError, Superseded
from streamcf.events import kinds
from streamcf.kernels.arrays import Array, grown, offsets
from streamcf.store import layout, lists
from streamcf.store.changeset import Changeset
from streamcf.store.membership import Holding, Membership
from streamcf.store.records import Table
from streamcf.writer.generation import Generation

_READ_AT_ONCE = 1_000  # lists
_RANKERS = "/rankers"  # among the fitted figures, which are otherwise by model


class NamedList(NamedTuple):
    """A neighbour list by public ids."""

    item: str
    others: list[str]
    values: bytes  # per entry, as little-endian doubles: the numerator; for regression, slope and intercept


class ShardProgress(NamedTuple):
    """Where the engine stood at one moment."""

    positions: dict[str, Any]  # of the events that it has stored
    covered: dict[str, Any]  # the stored lists have at least the events before these positions
    built: bool  # whether the stored lists are those of the shards last assigned
    settled: bool  # whether the figures on the slow schedule are up to date too
    compactions: int
    lists: int
    fitted: dict[str, dict[str, Any]]  # the figures that only builders can work out, for `install_lists`
    membership: Membership


class ShardAccess:
    """It is bound to one generation, and raises `Superseded` once a replay has replaced that.

    It reads only what is committed, so nothing but `install_lists` waits for a compaction.
    """

    def __init__(self, live: Generation) -> None:
        self.config, self.generation = live.config, live.name
        self._live, self._head = live, live.database.head
        self._columns = live.updater.columns
        self._tables = {
            name: Table(layout.model_journal(name), layout.MODEL_COLUMNS) for name in self._columns
        }
        self._taken = {name: np.zeros(0) for name in self._columns}  # fingerprints, by item
        self._names, self._named = np.zeros(0, object), 0  # the ids, to pick by number

    def assign_shards(self, shards: int, owned: list[int]) -> None:
        """Have the next compaction build these out of so many shards, and drop all others."""
        with self._locked():
            self._live.ownership.wanted = Holding(shards, tuple(owned))

    def progress(self) -> ShardProgress:
        with self._locked():
            return self._progress()

    def changed_lists(
        self, shards: int, owned: list[int], afresh: bool
    ) -> tuple[dict[str, Array], ShardProgress]:
        """By model, the shards' items whose lists differ from what `take_lists` gave; `afresh`, all."""
        with self._locked():
            mine, changed = self._live.ownership.mask(Holding(shards, tuple(owned)))[: self._head.items], {}
            for name, table in self._tables.items():
                table.follow(self._live.database)
                taken = self._taken[name] = grown(self._taken[name], len(mine))
                if afresh:
                    taken[: len(mine)][mine] = 0.0
                differs = table.values[: len(mine), layout.FINGERPRINT] != taken[: len(mine)]
                changed[name] = np.flatnonzero(mine & differs)
            return changed, self._progress()

    def take_lists(self, model: str, items: Array, shards: int) -> Iterator[list[tuple[int, NamedList]]]:
        """These items' lists as they are now, each with its shard, some at a time."""
        live, size = self._live, 8 * self._columns[model]
        for first in range(0, len(items), _READ_AT_ONCE):
            some = items[first : first + _READ_AT_ONCE]
            with self._locked():
                stored = live.database.get_many(layout.all_numbered(layout.list_prefix(model), some))
                places = live.ownership.shards(shards)[some].tolist()
                named, self._named = self._named, len(live.items)
                self._names = grown(self._names, self._named)
                self._names[named : self._named] = live.items.names[named:]
            bounds, others, values = lists.decode(stored, self._columns[model])
            rows = lists.as_rows(bounds, others, values)
            self._taken[model][some] = lists.fingerprints(rows, np.arange(len(some)))
            names, data = self._names[others].tolist(), values.astype("<f8").tobytes()
            spans = zip(places, self._names[some].tolist(), pairwise(bounds.tolist()), strict=True)
            yield [
                (shard, NamedList(item, names[begin:end], data[size * begin : size * end]))
                for shard, item, (begin, end) in spans
            ]

    def install_lists(
        self, arrived: Mapping[str, list[NamedList]], membership: Membership, afresh: bool
    ) -> None:
        """Commit a replica's new lists, by model, with its record of where they came from.

        With `afresh`, all other lists are dropped.
        """
        live, batch = self._live, Changeset()
        with live.compacting:
            self._require_open()
            with live.guarded():
                for model in self._columns:
                    self._stage(batch, model, arrived.get(model, []), afresh)
            with live.transaction(batch):
                self._head.membership = replace(membership, origin=self._head.membership.origin)
                self._head.rankers = self._head.rankers | membership.extras.get(_RANKERS, {})
                live.ownership.wanted = membership.holding
                for publisher in live.updater.publishers.values():
                    publisher.publish_received(batch)
            live.updater.drop_unused_files()

    def imported_events(self) -> int:
        """How many of the stored events did not come from Kafka."""
        with self._locked():
            log, from_kafka = self._live.log, self._live.sources.from_kafka
            entries = self._live.catalogue.entries.values()
            count = sum(
                len({each.key for each in entry.values() if not from_kafka[each.source]}) for entry in entries
            )
            for rows in log.reader().rows(np.sort(log.users.keys)):
                count += int(np.count_nonzero(kinds.IS_EVENT[rows["kind"]] & ~from_kafka[rows["source"]]))
            return count

    def set_origin(self, origin: str) -> None:
        with self._locked():
            self._head.membership.origin = origin

    def _stage(self, batch: Changeset, model: str, arrived: list[NamedList], afresh: bool) -> None:
        """An item that the events have yet to bring gets its number now, and weighs 0 until they do."""
        items = self._live.items
        with self._locked():
            arrived = [each for each in arrived if each.others or each.item in items.numbers]
            source_items = items.intern([each.item for each in arrived])
            others = items.intern(list(chain.from_iterable(each.others for each in arrived)))
            count = len(items)
        bounds = offsets(np.array([len(each.others) for each in arrived], np.int64))
        values = np.frombuffer(b"".join(each.values for each in arrived), "<f8").astype(float)
        rows = lists.as_rows(bounds, others, values.reshape(-1, self._columns[model]))
        self._live.updater.publishers[model].receive(batch, source_items, rows, count, afresh)

    def _progress(self) -> ShardProgress:
        head, live = self._head, self._live
        fitted: dict[str, dict[str, Any]] = {
            name: {"link": state.extras["link"]}
            for name, state in head.models.items()
            if "link" in state.extras
        }
        return ShardProgress(
            dict(head.positions),
            dict(head.positions) if head.pending_since is None else live.covered,
            head.membership.holding is live.ownership.wanted,
            not head.slow_pending,
            head.compactions,
            sum(model.lists for model in head.models.values()),
            fitted | {_RANKERS: dict(head.rankers)},
            replace(head.membership),
        )

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            with self._live.locked():
                yield
        except StoreError:
            self._require_open()
            raise

    def _require_open(self) -> None:
        if self._live.failed:
            raise Superseded(f"generation {self.generation} is closed")
