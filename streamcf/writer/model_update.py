"""One compaction: the changed users' cells into every model, and the changed lists onto the disk."""

import time
from functools import partial
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from streamcf.config import Config
from streamcf.events.kinds import NO_TIME
from streamcf.kernels.arrays import Array, grown, split_by_cost
from streamcf.kernels.threads import Threads
from streamcf.ledger.catalogue import values_of
from streamcf.ledger.cells import SUMMARY, Cells, fold
from streamcf.ledger.endorsements import standing_edges
from streamcf.ledger.links import histories
from streamcf.model.demand import Demand
from streamcf.model.model import Model
from streamcf.model.pagerank import pagerank
from streamcf.model.values import Vectors, landmark, middle_of_scale, plain_values, restricted
from streamcf.store import layout
from streamcf.store.changeset import Changeset
from streamcf.writer.event_writer import EventWriter
from streamcf.writer.publisher import Publisher
from streamcf.writer.shards import Ownership

_CHUNK = 100_000  # rows folded at a time
_BULK_SHARE = 1 / 6  # of all events; a larger backlog is cheaper to sum afresh
_UNSORTED_ITEMS = 1_000  # how many new ids a reader may have to sort itself


class _Basis(NamedTuple):
    """The figures over all users that each user's values depend on. They rarely move."""

    dislike_below: float
    landmarks: tuple[int, ...]


class _Folded(NamedTuple):
    users: Array
    items: int
    cells: Cells
    summaries: Array
    erased: Array
    vectors: list[Vectors]


class Builder:
    """One thread at a time may call it. It takes `lock` only to read the ledger and to commit."""

    def __init__(self, recorder: EventWriter, config: Config, lock: Lock) -> None:
        self._recorder, self._config, self._lock = recorder, config, lock
        self._ledger, self._database = recorder.ledger, recorder.database
        self.threads = Threads(config.compaction.threads)
        self.models = {name: Model(model, self.threads) for name, model in config.active_models.items()}
        self.publishers = {name: Publisher(name, self._database, self.threads) for name in self.models}
        held = self._database.head.membership.holding or layout.Holding()
        self.ownership = Ownership(
            self._ledger.items.names, None if config.cluster.role == "single" else held
        )
        self.covered: dict[str, Any] = {}  # the stored lists have at least the events before these positions
        self._demand = Demand()
        self._summaries = {name: np.zeros(0, SUMMARY[name]) for name in SUMMARY.names or ()}
        self._erased, self._erasing = np.zeros(0, np.int64), False
        self._basis: _Basis | None = None
        self._importance, self._unendorsed = np.zeros(0), 1.0  # PageRank by user, and that of a new one

    @property
    def warm(self) -> bool:
        """Whether the statistics have been derived since start-up."""
        return self._basis is not None

    def compact(self, slow: bool, config: bytes) -> None:
        """Make every list exact, and with `slow` the catalogue-wide figures too, under this configuration."""
        began, database, head, warm = time.perf_counter(), self._database, self._database.head, self.warm
        with self._lock:
            holding, positions = self.ownership.wanted, dict(head.positions)
        slow |= holding is not head.membership.holding
        overview = self._absorb_changes()
        slow, self._erasing = slow or self._erasing, False  # the slow figures hold the erased user too
        if slow or not warm:
            self._rank_users()
        with self._lock:
            ranks, order = self._ledger.items.ranks, self._ledger.items.order
            owned = self.ownership.mask(holding)
        self._demand.cover(0, len(ranks))
        in_demand = self._demand.settle(went_back=warm and overview.now < head.overview.now)
        fed = {name: model for name, model in self.models.items() if name in head.models or model.has_data}
        batch = Changeset()
        for name, model in fed.items():
            model.statistics.allow(self._config.compaction.memory_budget_mb * 2**20 / len(fed))
            dirty, rewritten = model.refresh(ranks, owned, slow or not warm)
            self.publishers[name].stage(batch, model, len(ranks), dirty, rewritten)
        with self._lock:
            for name in head.models.keys() - fed.keys():
                Publisher(name, database, self.threads).withdraw(batch)
            head.models = {name: self.publishers[name].publish(batch, model) for name, model in fed.items()}
            table = self._demand.table[: len(ranks)]
            database.update_table(batch, layout.DEMAND, table, in_demand if warm else np.arange(len(table)))
            if (
                len(order) - head.journals.get(layout.ITEM_ORDER, layout.JournalSpan()).snapshot_bytes // 4
                > _UNSORTED_ITEMS
            ):
                database.restart(batch, layout.ITEM_ORDER, order.tobytes())
            head.config, head.overview, head.pending_since = config, overview, self._recorder.changed_since
            head.membership.holding, self.covered = holding, positions
            head.slow_pending = head.pending_since is not None or (head.slow_pending and not slow)
            head.compactions, head.compacted_at = head.compactions + 1, time.time()
            head.compaction_seconds = time.perf_counter() - began
            database.commit(batch)

    def _absorb_changes(self) -> layout.Overview:
        with self._lock:
            changes, events, newest = self._recorder.take_changes(), self._ledger.events, self._ledger.newest
            contents, catalogue = (
                [each.content for each in self.models.values() if each.content],
                self._recorder.catalogue,
            )
            described = {item: values_of(catalogue.entries[item]) for item in changes.items if contents}
        for content in contents:
            content.describe(described)
        bulk = not self.warm or changes.events > _BULK_SHARE * events
        if self._basis is None:
            self._basis = self._basis_at(
                self._dislike_below(self._database.head.overview.dislike_below), newest
            )
        self._absorb(changes.users, self._basis, bulk)
        overview = self._overview()
        while (basis := self._basis_at(overview.dislike_below, overview.now)) != self._basis:
            self._basis = basis
            self._absorb(np.flatnonzero(self._summaries["items"]), basis, bulk=True)
            overview = self._overview()
        return overview

    def _absorb(self, users: Array, basis: _Basis, bulk: bool) -> None:
        with self._lock:
            chunks = split_by_cost(self._ledger.lengths[users] + 1, _CHUNK)
        if bulk:
            self._demand.expect(self._ledger.events)
            for model in self.models.values():
                model.begin_bulk(self._ledger.events)
        count = int(users.max(initial=-1)) + 1
        self._erased = grown(self._erased, count)
        self._importance = grown(self._importance, count, self._unendorsed)
        self._summaries = {name: grown(column, count) for name, column in self._summaries.items()}
        for folded in self.threads.map(lambda chunk: self._fold(users[chunk], basis), chunks):
            self._erasing |= bool((folded.erased > self._erased[folded.users]).any())
            self._erased[folded.users] = folded.erased
            for name, column in self._summaries.items():
                column[folded.users] = folded.summaries[name]
            self._demand.cover(count, folded.items)
            tasks = [
                partial(
                    model.replace, folded.users, vectors, self._weights(model, folded.users), folded.items, at
                )
                for model, vectors, at in zip(
                    self.models.values(), folded.vectors, basis.landmarks, strict=True
                )
            ]
            if self._config.cluster.role != "builder":  # only queries use demand
                trust = folded.summaries["trust"].copy()
                tasks.insert(0, partial(self._demand.replace, folded.users, folded.cells, trust))
            self.threads.together(tasks, 100 * len(folded.cells.item))

    def _weights(self, model: Model, users: Array) -> Array:
        chosen = model.config.user_weights
        trust: Array = np.ones(len(users)) if chosen == "none" else self._summaries["trust"][users]
        return trust * self._importance[users] if chosen == "pagerank" else trust

    def _rank_users(self) -> None:
        """Work out PageRank, scaled to a mean of 1 over the users who have any item."""
        ranked = [model for model in self.models.values() if model.config.user_weights == "pagerank"]
        present = self._summaries["items"] > 0
        if not ranked or not present.any():
            return
        with self._lock:
            edges = standing_edges(self._ledger)
        users, ranks = pagerank(*edges)
        with self._lock:
            numbers = self._ledger.users.find(users)
        importance, absorbed = np.ones(len(present)), (numbers >= 0) & (numbers < len(present))
        importance[numbers[absorbed]] = ranks[absorbed]
        self._unendorsed = 1 / importance[present].mean()
        self._importance = importance * self._unendorsed
        for model in ranked:
            model.reweigh(self._weights(model, np.arange(np.flatnonzero(present)[-1] + 1)))

    def _fold(self, users: Array, basis: _Basis) -> _Folded:
        with self._lock:
            found = histories(self._ledger.users.keys[users], self._ledger.rows_of)
            items = len(self._ledger.items)
        cells, summaries = fold(found, self._config.events.weights, basis.dislike_below)
        human = summaries["items"] <= self._config.events.max_user_items
        if not human.all():
            cells = Cells(*restricted(cells.bounds, np.repeat(human, summaries["items"]), *cells[1:]))
        vectors = [plain_values(cells, model.config) for model in self.models.values()]
        return _Folded(users, items, cells, summaries, found.erased, vectors)

    def _overview(self) -> layout.Overview:
        column = self._summaries
        present = column["items"] > 0
        overview = layout.Overview(
            users=int(np.count_nonzero(present)),
            erased=int(self._erased.sum()),
            now=int(column["newest"][present].max(initial=NO_TIME)),
        )
        counts = [int(column[name].sum()) for name in ("ratings", "above_5", "above_10")]
        if counts[0]:
            raters = column["ratings"] > 0
            overview.lowest_rating = float(column["lowest"][raters].min())
            overview.highest_rating = float(column["highest"][raters].max())
        overview.dislike_below = self._dislike_below(middle_of_scale(*counts))
        return overview

    def _dislike_below(self, guess: float) -> float:
        scale = self._config.events.rating_scale
        return sum(scale) / 2 if scale else guess

    def _basis_at(self, dislike_below: float, now: int) -> _Basis:
        now = 0 if now == NO_TIME else now
        return _Basis(dislike_below, tuple(landmark(model.config, now) for model in self.models.values()))
