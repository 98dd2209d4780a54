"""Picking the best of some scored items under a shop's rules."""

from typing import NamedTuple

import numpy as np

from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import Direct, njit_noalloc
from streamcf.kernels.topk import PRECISION, Order, Workspace, sort_chosen, strongest, workspace
from streamcf.ranking.inputs import NO_ITEMS as NO_ITEMS

NO_BOOSTS = np.zeros(0)


class Rules(NamedTuple):
    allowed: Array  # a mask
    excluded: Array  # item numbers
    boosts: Array  # a factor for each item, or empty


class Chooser:
    def __init__(self) -> None:
        self._make_room(0)

    def follow(self, ranks: Array) -> None:
        self.order = Order(ranks, PRECISION, -np.inf)
        if len(ranks) > len(self._banned):
            self._make_room(len(ranks) + len(ranks) // 8)

    def _make_room(self, items: int) -> None:
        self.work = workspace(items)
        self._banned = np.zeros(items, bool)
        self.no_rules = Rules(np.ones(items, bool), NO_ITEMS, NO_BOOSTS)
        self._scores = np.empty((2, items))

    def best(self, items: Array, scores: Array, rules: Rules, count: int) -> tuple[list[int], list[float]]:
        """Up to `count` items in order, and their boosted scores."""
        found = _BEST.call(items, scores, *rules, count, self._banned, self._scores, self.order, self.work)
        return self.work.chosen[:found].tolist(), self._scores[1, :found].tolist()


@njit_noalloc
def _best(
    items: Array,
    scores: Array,
    allowed: Array,
    excluded: Array,
    boosts: Array,
    count: int,
    banned: Array,
    scratch: Array,
    order: Order,
    work: Workspace,
) -> int:
    boosted = scratch[0, : len(items)]
    for item in excluded:
        banned[item] = True
    for index in range(len(items)):
        boosted[index] = scores[index] if allowed[items[index]] > banned[items[index]] else -np.inf
    for item in excluded:
        banned[item] = False
    for index in range(len(items) if len(boosts) else 0):
        boost = boosts[items[index]]
        boosted[index] *= boost if boosted[index] > 0 else 1 / boost
    found = strongest(boosted, items, count, order, work)
    sort_chosen(boosted, items, found, order, work)
    for entry in range(found):
        scratch[1, entry], work.chosen[entry] = boosted[work.chosen[entry]], items[work.chosen[entry]]
    return found


_BEST = Direct(_best)
