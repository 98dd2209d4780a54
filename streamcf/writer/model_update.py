"""One compaction: the changed users' cells into every model, and the changed lists into a commit."""

import time
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from streamcf.config import Config
from streamcf.config.models import BASKET_LISTS, TEXT_LISTS, blends, default_blend
from streamcf.events.kinds import NO_TIME
from streamcf.kernels.arrays import Array
from streamcf.kernels.threads import Threads
from streamcf.ledger.rating_scale import RatingScale
from streamcf.model.baskets import Sequences, sequences_of
from streamcf.model.content import ProductTexts
from streamcf.model.demand import MOST_SETBACK, Demand
from streamcf.model.demand_estimate import estimate_demand, leaders_among, summarise_demand
from streamcf.model.model import Model, text_model
from streamcf.model.values import Vectors, landmark, plain_values
from streamcf.store import item_users, layout
from streamcf.store.changeset import Changeset
from streamcf.store.database import Database
from streamcf.store.list_files import ListFile, drop_unused
from streamcf.store.lists import columns_of
from streamcf.writer.catalogue_writer import CatalogueChanges
from streamcf.writer.folding import FoldedChange, Population, fold_change
from streamcf.writer.item_users import ItemUsersWriter
from streamcf.writer.log_reader import LogChanges
from streamcf.writer.publisher import Publisher
from streamcf.writer.sales import SalesWriter, counted_lines
from streamcf.writer.user_weights import UserWeights

_UNSORTED_ITEMS = 1_000  # how many new ids a reader may have to sort itself


class Work(NamedTuple):
    """All that a compaction needs of the generation, taken at one moment, so that it needs no lock."""

    events: LogChanges
    catalogue: CatalogueChanges
    ranks: Array  # see `ItemNames.ranks`
    order: Array  # the items, sorted by id
    owned: Array  # a mask of the items whose lists are computed here


class _Basis(NamedTuple):
    """The figures over all users that each user's values depend on. They rarely move."""

    scale: RatingScale
    landmarks: tuple[int, ...]


class ModelUpdater:
    """Only the holder of the generation's compaction lock may call it: `update`, and then `publish`."""

    def __init__(self, database: Database, config: Config) -> None:
        self._database, self._config = database, config
        self.threads = Threads(config.compaction.threads)
        self.models = {name: Model(model, self.threads) for name, model in config.active_models.items()}
        self._texts = {name + TEXT_LISTS: text_model(self.threads) for name in blends(config.active_models)}
        # By the name of each kind of list, the values in one of its entries.
        self.columns = {name: columns_of(model.config) for name, model in (self.models | self._texts).items()}
        self._basket_names = [name + kind for name in blends(config.active_models) for kind in BASKET_LISTS]
        self.columns |= dict.fromkeys(self._basket_names, 2)
        if config.cluster.role != "replica":
            for name in blends(config.active_models):
                self.models[name].keep_basket_lists()
        self._answers_queries = config.cluster.role != "builder"
        self.publishers = {name: Publisher(name, database, self.threads) for name in self.columns}
        for name, columns in self.columns.items() if self._answers_queries else ():
            self.publishers[name].file = ListFile(database, name, columns, self.threads)
        self.reads_text = any(model.content for model in (self.models | self._texts).values())
        self._product_texts = ProductTexts()
        self._demand = Demand()
        self._sales = SalesWriter(database)
        self._item_users = ItemUsersWriter(database, self.threads)
        self._audience_model = default_blend(config.active_models) if self._answers_queries else None
        self._population = Population(config.events)
        self._weights = UserWeights(self.models.values())
        self._basis: _Basis | None = None
        # What `update` leaves for `publish`.
        self._began = 0.0
        self._overview = layout.Overview()
        self._fed: dict[str, Model] = {}  # the models that have any data
        self._in_demand: Array = np.zeros(0, np.int64)  # the items whose demand has changed
        self._latest_now = 0  # the furthest that the clock has been since demand was last summed afresh

    @property
    def warm(self) -> bool:
        """Whether the statistics have been derived since start-up."""
        return self._basis is not None

    def update(self, work: Work, slow: bool) -> Changeset:
        """Make every list exact, and with `slow` the figures on the slow schedule too. Stages the lists."""
        head, first, self._began = self._database.head, not self.warm, time.perf_counter()
        # A sum of everything afresh cannot tell what an erasure touched, but costs about as much anyway.
        slow = slow or first or (work.events.erasing and work.events.changed is None)
        listing = self.models | self._texts
        texts = self._product_texts.update(work.catalogue.described, work.catalogue.products)
        for model in listing.values():
            model.describe(texts)
        self._overview = self._absorb_changes(work)
        self._weights.rank(work.events, self._population, slow)
        self._in_demand = self._demand.settle(self._overview.now, self._overview.now < self._latest_now)
        if first:
            self._in_demand = np.arange(len(work.ranks))
        self._fed = {name: model for name, model in listing.items() if name in head.models or model.has_data}
        batch = Changeset(self._database.path)
        budget = (
            self._config.compaction.memory_budget_mb
            * 2**20
            / max(len(self._fed.keys() & self.models.keys()), 1)
        )
        refreshed = {}
        for name, model in self._fed.items():
            model.allow(budget if name in self.models else 0.0)
            refreshed[name] = model.refresh(work.ranks, work.owned, slow)
        trends = self.threads.start(partial(self._trends, work.ranks), 100 * len(work.ranks))
        for name, model in self._fed.items():
            dirty, rewritten = refreshed[name]
            self.publishers[name].stage(batch, model, len(work.ranks), dirty, rewritten)
            if name == self._audience_model:
                self._item_users.stage(batch, model.statistics, dirty, work.events, slow)
        self._sales.stage(batch, len(work.ranks), self._overview.now)
        for name in blends(self._config.active_models):
            for kind in BASKET_LISTS:
                # A replica makes none. Until a model has data, its statistics do not cover the items.
                lists = self.models[name].basket_lists.get(kind) if name in self._fed else None
                changed = lists.refresh(work.ranks, work.owned) if lists else iter(())
                self.publishers[name + kind].stage_rows(batch, changed, len(work.ranks))
        for key, value in trends.result().items():
            batch.put(key, value)
        return batch

    def publish(self, batch: Changeset, work: Work) -> None:
        """Add the figures that go with the lists. This half needs the generation's lock."""
        database, head = self._database, self._database.head
        for name in head.models.keys() - self._fed.keys() - set(self._basket_names):
            Publisher(name, database, self.threads).withdraw(batch)
        head.models = {name: self.publishers[name].publish(batch, model) for name, model in self._fed.items()}
        head.models |= {name: self.publishers[name].publish_rows(batch) for name in self._basket_names}
        head.rankers = {
            name: head.rankers[name] for name in blends(self._config.active_models) if name in head.rankers
        }
        if self._audience_model:
            self._item_users.publisher.publish_rows(batch)
        elif head.journals.get(layout.model_journal(item_users.NAME), layout.JournalSpan()).snapshot_bytes:
            self._item_users.publisher.withdraw(batch)
        self._sales.publish(batch, len(work.ranks))
        database.update_table(batch, layout.DEMAND, self._demand.table[: len(work.ranks)], self._in_demand)
        sorted_before = head.journals.get(layout.ITEM_ORDER, layout.JournalSpan()).snapshot_bytes // 4
        if len(work.order) - sorted_before > _UNSORTED_ITEMS:
            database.restart(batch, layout.ITEM_ORDER, work.order.tobytes())
        head.overview = self._overview
        head.compactions += 1
        head.compacted_at = time.time()
        head.compaction_seconds = time.perf_counter() - self._began

    def drop_outdated_lists(self) -> None:
        """Have the next compaction leave none in the lists' files."""
        for file in self._files:
            file.doom()

    def drop_unused_files(self) -> None:
        """Call it after a commit of lists."""
        drop_unused(self._database, self._files)

    @property
    def _files(self) -> list[ListFile]:
        return [publisher.file for publisher in self.publishers.values() if publisher.file]

    def note_purged(self, events: int) -> None:
        """So many events that a `forget` hid have left the log."""
        self._population.note_purged(events)
        overview = self._database.head.overview
        overview.erased = max(overview.erased - events, 0)

    def _trends(self, ranks: Array) -> dict[bytes, bytes]:
        """The records that spare readers a pass over all items, less those that are stored already."""
        table = self._demand.table[: len(ranks)]
        summary = summarise_demand(table, self._overview.now)
        leaders = np.sort(leaders_among(estimate_demand(table, summary), np.arange(len(ranks)), ranks))
        records = {
            layout.TRENDS: msgspec.msgpack.encode(summary),
            layout.LEADERS: leaders.astype("<u4").tobytes(),
        }
        return {key: value for key, value in records.items() if value != self._database.get(key)}

    def _absorb_changes(self, work: Work) -> layout.Overview:
        """Fold the changed users; then all users, for as long as that moves what their values depend on."""
        basis = self._basis or self._first_basis()
        while True:
            self._absorb(work, basis)
            overview = self._population.overview()
            afresh = work.events.changed is None
            self._latest_now = overview.now if afresh else max(self._latest_now, overview.now)
            self._basis, used = self._basis_at(overview.scale, overview.now), basis
            if self._basis == used and overview.now >= self._latest_now - MOST_SETBACK:
                return overview
            basis, work = self._basis, work._replace(events=work.events._replace(changed=None))

    def _absorb(self, work: Work, basis: _Basis) -> None:
        changes, items = work.events, len(work.ranks)
        users = changes.changed
        if users is None:
            users = np.arange(len(changes.users))
            self._population.clear(len(users))
            self._demand.clear()
            self._sales.start_afresh(changes.events)
            for model in self.models.values():
                model.begin_bulk(changes.events, len(users))
        self._population.cover(len(changes.users))
        self._weights.cover(len(changes.users))
        self._demand.cover(items)
        users = users[changes.users[users].argsort()]
        parts = [users[part] for part in changes.after.parts(changes.users[users])]
        for change, vectors, sequences in self.threads.map(partial(self._fold, work, basis), parts):
            users, before, after, erased_items, orders, _ = change
            self._population.update(change)
            self._weights.note(users, after.trust)
            tasks = []
            if self._answers_queries:
                lines = counted_lines(orders[0], before.excluded), counted_lines(orders[1], after.excluded)
                tasks.append(partial(self._sales.replace, *lines))
                tasks.append(
                    partial(self._demand.replace, before.cells, before.trust, after.cells, after.trust)
                )
            for model, values, at in zip(self.models.values(), vectors, basis.landmarks, strict=True):
                model.erase(erased_items)
                weights = self._weights.of(model, users, after.trust)
                tasks.append(partial(model.replace, users, values, weights, items, at, sequences))
            self.threads.together(tasks, 100 * len(after.cells.item))

    def _fold(
        self, work: Work, basis: _Basis, users: Array
    ) -> tuple[FoldedChange, list[Vectors], dict[str, Sequences]]:
        products, baskets = work.catalogue.products, any(model.basket_lists for model in self.models.values())
        change = fold_change(work.events, users, self._config.events, basis.scale, products, baskets)
        cells = {"none": change.after.of_any_trust}
        vectors = [
            plain_values(cells.get(model.config.user_weights, change.after.cells), model.config)
            for model in self.models.values()
        ]
        if change.all_orders is None:
            return change, vectors, {}
        return change, vectors, sequences_of(change.after.of_any_trust, change.all_orders)

    def _first_basis(self) -> _Basis:
        """A guess from the last run, which saves a second pass if it is right."""
        stored = self._database.head.overview
        declared = self._config.events.rating_scale
        return self._basis_at(self._population.overview().scale if declared else stored.scale, stored.now)

    def _basis_at(self, scale: RatingScale, now: int) -> _Basis:
        now = 0 if now == NO_TIME else now
        return _Basis(scale, tuple(landmark(model.config, now) for model in self.models.values()))
