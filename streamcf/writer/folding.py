"""Folding changed users' histories into cells, and keeping the figures that run over all users."""

from typing import NamedTuple

import numpy as np

from streamcf.config import EventsConfig
from streamcf.events import kinds
from streamcf.kernels.arrays import Array, grown
from streamcf.ledger.cells import Cells, fold, products_of, uncounted
from streamcf.ledger.links import Histories
from streamcf.ledger.orders import Orders, in_changed_orders, orders_of
from streamcf.ledger.rating_scale import RatingScale, RatingTally, declared_scale
from streamcf.ledger.rows import blank_rows
from streamcf.model.values import restricted
from streamcf.store.layout import Overview
from streamcf.writer.log_reader import LogChanges


class Folded(NamedTuple):
    """Some users' cells, and for each user a few figures."""

    cells: Cells  # none for bots and users of trust 0
    of_any_trust: Cells  # none for bots
    trust: Array
    present: Array  # whether they have any cell
    excluded: Array  # whether they are a bot or have trust 0
    newest: Array
    erased: Array


class FoldedChange(NamedTuple):
    users: Array  # numbers
    before: Folded
    after: Folded
    erased_items: Array  # those that the users whom a `forget` has just reached had any event on
    orders: tuple[Orders, Orders]  # before and after; those that stay the same may be left out of both
    all_orders: Orders | None  # after, if they were asked for


def fold_users(histories: Histories, config: EventsConfig, scale: RatingScale, products: Array) -> Folded:
    cells, summaries = fold(histories, config.weights, scale, products)
    lengths, trust = np.diff(cells.bounds), summaries["trust"].copy()
    bot = lengths > config.max_user_items
    excluded = uncounted(cells, summaries, config.max_user_items)

    def without(users: Array) -> Cells:
        return (
            Cells(*restricted(cells.bounds, np.repeat(~users, lengths), *cells[1:])) if users.any() else cells
        )

    newest = np.where(excluded, kinds.NO_TIME, summaries["newest"])
    return Folded(without(excluded), without(bot), trust, lengths > 0, excluded, newest, histories.erased)


def fold_change(
    changes: LogChanges,
    users: Array,
    config: EventsConfig,
    scale: RatingScale,
    products: Array,
    with_orders: bool,
) -> FoldedChange:
    """Fold some users, given by number in the order of their hashes. Several threads may do so at once."""
    hashes, count = changes.users[users], len(users)
    if changes.changed is None:
        before = Histories(np.zeros(count + 1, np.int64), blank_rows(0), np.zeros(count, np.int64))
        after = changes.after.histories(hashes)
    else:
        before, after = changes.after.histories_since(changes.before, hashes)
    erased_items = np.zeros(0, np.int64)
    if changes.erasing:
        reached = np.repeat(after.erased > before.erased, np.diff(before.bounds))
        erased_items = products_of(
            before.rows["item"][reached & kinds.IS_INTERACTION[before.rows["kind"]]], products
        )
    old, new = (fold_users(each, config, scale, products) for each in (before, after))
    was, now = in_changed_orders(before, after, old.excluded != new.excluded)
    orders = orders_of(was, products), orders_of(now, products)
    all_orders = None if not with_orders else orders[1] if now is after else orders_of(after, products)
    return FoldedChange(users, old, new, erased_items, orders, all_orders)


class Population:
    """The figures over all users, kept up to date from each change. Its arrays are by user number."""

    def __init__(self, config: EventsConfig) -> None:
        self._config = config
        self.clear(0)

    def clear(self, users: int) -> None:
        self.present, self.excluded = np.zeros(users, bool), np.zeros(users, bool)
        self._newest = np.full(users, kinds.NO_TIME)
        self._now: int | None = kinds.NO_TIME  # None if it has to be looked for again
        self._ratings = RatingTally()
        self._erased = 0

    def cover(self, users: int) -> None:
        self.present, self.excluded = grown(self.present, users), grown(self.excluded, users)
        self._newest = grown(self._newest, users, kinds.NO_TIME)

    def update(self, change: FoldedChange) -> None:
        users, before, after, *_ = change
        self.present[users] = after.present
        self.excluded[users] = after.excluded
        self._newest[users] = after.newest
        if self._now is not None:
            newest = int(after.newest.max())
            self._now = None if newest < self._now <= before.newest.max() else max(self._now, newest)
        for sign, folded in ((1, after), (-1, before)):
            self._ratings.add(folded.cells.stated[~np.isnan(folded.cells.stated)], sign)
            self._erased += sign * int(folded.erased.sum())

    def note_purged(self, events: int) -> None:
        self._erased -= events

    def overview(self) -> Overview:
        if self._now is None:
            self._now = int(self._newest.max(initial=kinds.NO_TIME))
        declared = self._config.rating_scale
        scale = declared_scale(*declared) if declared else self._ratings.scale()
        users = int(np.count_nonzero(self.present))
        return Overview(users, self._erased, self._now, scale, *self._ratings.range_within(scale))
