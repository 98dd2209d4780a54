"""A shop's lists and demand as they were at earlier moments, rebuilt from a sample of its histories."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamcf.config import Weights
from streamcf.config.models import NEAR_LISTS, ORDER_LISTS, ModelConfig
from streamcf.events import kinds
from streamcf.kernels.arrays import Array, offsets
from streamcf.kernels.jit import njit_noalloc
from streamcf.kernels.threads import Threads
from streamcf.kernels.topk import Order, Workspace, strongest, workspace
from streamcf.ledger.cells import Cells, fold
from streamcf.ledger.links import Histories
from streamcf.ledger.orders import orders_of
from streamcf.ledger.rating_scale import RatingScale
from streamcf.ledger.rows import effective_times, pick
from streamcf.model.basket_lists import BasketLists
from streamcf.model.baskets import sequences_of
from streamcf.model.demand import Demand
from streamcf.model.demand_estimate import estimate_demand, leaders_among, summarise_demand
from streamcf.model.model import Model, text_model
from streamcf.model.order_rates import OrderRates
from streamcf.model.values import landmark, plain_values
from streamcf.ranking.inputs import (
    COUNT,
    NO_BASKET_LISTS,
    NO_LISTS,
    SPAN_COLUMNS,
    START,
    VALUES,
    Evidence,
    Lists,
    Sales,
    basket_lists,
)


class Sample(NamedTuple):
    """The interactions of some of a shop's users. Its items are numbered in the order of their ids."""

    histories: Histories
    trust: Array
    items: int
    share: float  # of the shop's users
    weights: Weights
    scale: RatingScale
    texts: Mapping[int, str]

    def fold(self, histories: Histories) -> Cells:
        return fold(histories, self.weights, self.scale)[0]


def some_histories(
    histories: Histories, users: Array, clock: Array | None = None, moments: Array | int = 0
) -> Histories:
    """The histories of users, who may be named several times. With a `clock`, each ends before a moment."""
    bounds, rows, _ = histories
    lengths = np.diff(bounds)[users]
    runs = offsets(lengths)
    chosen = np.arange(runs[-1]) + np.repeat(bounds[users] - runs[:-1], lengths)
    if clock is not None:
        known = clock[chosen] < np.repeat(np.broadcast_to(moments, len(users)), lengths)
        runs, chosen = offsets(known)[runs], chosen[known]
    return Histories(runs, pick(rows, chosen), np.zeros(len(users), np.int64))


class Replay:
    """It knows only the rows whose `clock` is before the moment that it was last moved to.

    Copies that are made before `rebuild` share nothing that changes, so each can have a thread.
    """

    def __init__(self, sample: Sample, clock: Array, config: ModelConfig) -> None:
        self._sample, self._clock, self._config, self._threads = sample, clock, config, Threads(1)
        bounds, rows, _ = sample.histories
        self.ranks = np.arange(sample.items, dtype=np.int32)
        self._user = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
        acts = np.argsort(clock)
        self.moments = clock[acts]
        self._newest = np.maximum.accumulate(effective_times(rows)[acts])
        self._moment = self._stamp = 0
        self._text = NO_LISTS
        if sample.texts:
            text = text_model(self._threads)
            text.describe(sample.texts)
            self._text = _weighed(text, self.ranks, np.ones(sample.items, bool))

    def now_at(self, moment: int) -> int:
        """What the store's clock would show."""
        return int(self._newest[max(int(self.moments.searchsorted(moment)) - 1, 0)])

    def before(self, users: Array, moments: Array | int) -> Histories:
        return some_histories(self._sample.histories, users, self._clock, moments)

    def rebuild(self, moment: int, voters: Array, in_carts: Array) -> Evidence:
        """Start again at a moment. Only the items under the masks get similar lists and order lists."""
        users, items = np.arange(len(self._sample.histories.erased)), self._sample.items
        histories = self.before(users, moment)
        cells, orders, trust = self._sample.fold(histories), orders_of(histories), self._sample.trust
        model, now = Model(self._config, self._threads), self.now_at(moment)
        model.describe(self._sample.texts)
        model.keep_basket_lists()
        model.begin_bulk(len(cells.item), len(users))
        vectors, sequences = plain_values(cells, self._config), sequences_of(cells, orders)
        model.replace(users, vectors, trust, items, landmark(self._config, now), sequences)
        self._similar = _weighed(model, self.ranks, voters)
        self._near = self._basket_lists(model.basket_lists[NEAR_LISTS], np.arange(items))
        self._orders = self._basket_lists(model.basket_lists[ORDER_LISTS], np.flatnonzero(in_carts))
        self._rates = OrderRates()
        self._rates.count(orders.item, orders.time, 1.0, items)
        self._demand = Demand()
        self._demand.cover(items)
        self._demand.replace(self._sample.fold(self.before(users, kinds.NO_TIME)), trust, cells, trust)
        return self._evidence(moment)

    def advance(self, moment: int) -> Evidence:
        """Bring the demand and the rates of orders up to a later moment. The lists stay as they are."""
        (bounds, rows, erased), since = (
            self._sample.histories,
            (self._clock >= self._moment) & (self._clock < moment),
        )
        orders = orders_of(Histories(offsets(since)[bounds], pick(rows, since), erased))
        self._rates.count(orders.item, orders.time, 1.0, self._sample.items)
        users = np.unique(self._user[since])
        old, new = (self._sample.fold(self.before(users, each)) for each in (self._moment, moment))
        self._demand.replace(old, self._sample.trust[users], new, self._sample.trust[users])
        return self._evidence(moment)

    def _evidence(self, moment: int) -> Evidence:
        self._moment = moment
        self._stamp += 1
        table = self._demand.table
        demand = estimate_demand(table, summarise_demand(table, self.now_at(moment)))
        leaders = leaders_among(demand, np.arange(len(self.ranks)), self.ranks)
        lists = self._similar, self._text, self._near, self._orders
        return Evidence(
            *lists,
            Sales(self._rates.table, self._rates.total),
            self._config.neighbors,
            demand,
            leaders,
            float(self._stamp),
        )

    def _basket_lists(self, lists: BasketLists, items: Array) -> Lists:
        span, parts, used = np.zeros((self._sample.items, SPAN_COLUMNS), np.int64), [NO_BASKET_LISTS], 0
        for rows in lists.lists_of(items, self.ranks):
            span[rows.source_item, START] = used + rows.bounds[:-1]
            span[rows.source_item, COUNT] = np.diff(rows.bounds)
            parts.append(Lists(span, rows.item.copy(), rows.values.astype(np.float32).reshape(-1)))
            used += len(rows.item)
        span[:, VALUES] = 2 * span[:, START]
        return basket_lists(span, *(np.concatenate([part[column] for part in parts]) for column in (1, 2)))


def _weighed(model: Model, ranks: Array, wanted: Array) -> Lists:
    """The lists of the items under a mask, as a reader would have them."""
    model.refresh(ranks, wanted, slow=True)
    items = np.flatnonzero(wanted)
    bounds, (other, values) = model.lists.gather(items)
    weights = values[:, 0] * np.repeat(model.row_factor[items], np.diff(bounds)) * model.column_factor[other]
    span = np.zeros((len(ranks), SPAN_COLUMNS), np.int64)
    span[items, START] = span[items, VALUES] = bounds[:-1]
    span[items, COUNT] = np.diff(bounds)
    lists = Lists(span, other, weights)
    _keep_strongest(
        lists,
        model.config.neighbors or len(ranks),
        Order(ranks, model.precision, model.least),
        workspace(len(ranks)),
    )
    weights *= model.scale
    return lists


@njit_noalloc
def _keep_strongest(lists: Lists, wanted: int, order: Order, work: Workspace) -> None:
    """Drop the lists' spare entries."""
    for source_item in range(len(lists.span)):
        start, count = lists.span[source_item, START], lists.span[source_item, COUNT]
        items, weights = lists.item[start : start + count], lists.values[start : start + count]
        count = lists.span[source_item, COUNT] = strongest(weights, items, wanted, order, work)
        for entry in range(count):
            work.spare[0, entry] = items[work.chosen[entry]]
            work.spare[1, entry] = weights[work.chosen[entry]]
        for entry in range(count):
            items[entry] = work.spare[0, entry]
            weights[entry] = work.spare[1, entry]
