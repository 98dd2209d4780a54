"""What a shop could do without a model, learned from the same rows at the same moments."""

import numpy as np

from streamcf.evaluation.log import EventLog
from streamcf.events import kinds
from streamcf.kernels.arrays import Array

RANKERS = ("(bestsellers)", "(trending)")  # no model's name has brackets
PREDICTORS = ("(global mean)", "(item mean)")


class Baselines:
    """Bestsellers count an item's users. Trending lets each fade from their last event on it."""

    def __init__(self, log: EventLog, liked: Array, half_life: int = 7 * kinds.DAY) -> None:
        self._log = log
        self._half_life = half_life
        self._rows = np.flatnonzero(liked)
        self._previous = log.previous(self._rows)
        self._known = 0
        self._now = int(log.events.time.min())
        self.buyers, self._trend, self._ratings, self._rating_sums = np.zeros((4, len(log.events.item.names)))
        self.users = 0
        self._orders: dict[str, Array] = {}

    def learn(self, known: int) -> None:
        """Take in the log's rows up to `known`."""
        log, time = self._log, self._log.events.time
        fresh = slice(*np.searchsorted(self._rows, [self._known, known]))
        rows, previous = self._rows[fresh], self._previous[fresh]
        now = int(time[rows].max(initial=self._now))
        self._trend *= np.exp2((self._now - now) / self._half_life)
        for sign, which in ((1, rows), (-1, previous[previous >= 0])):
            np.add.at(self.buyers, log.item[which], sign)
            np.add.at(self._trend, log.item[which], sign * np.exp2((time[which] - now) / self._half_life))
        rated = self._known + np.flatnonzero(log.events.kind[self._known : known] == kinds.RATING)
        np.add.at(self._ratings, log.item[rated], 1)
        np.add.at(self._rating_sums, log.item[rated], log.events.value[rated])
        self.users = int(np.count_nonzero(log.first_rows < known))
        self._known, self._now, self._orders = known, now, {}

    def recommend(self, ranker: str, seen: Array, n: int) -> Array:
        if ranker not in self._orders:
            sold = np.flatnonzero(self.buyers)
            scores = self.buyers if ranker == RANKERS[0] else self._trend
            self._orders[ranker] = sold[np.argsort(-scores[sold], kind="stable")]
        head = self._orders[ranker][: n + len(seen)]
        top: Array = head[~np.isin(head, seen)][:n]
        return top

    def predict(self, predictor: str, item: int) -> float:
        if predictor == PREDICTORS[1] and self._ratings[item]:
            return float(self._rating_sums[item] / self._ratings[item])
        return float(self._rating_sums.sum() / max(self._ratings.sum(), 1))

    def surprise(self, items: Array) -> Array:
        """-log2 of the share of the users who have taken each item; an item that nobody has counts one."""
        bits: Array = np.log2(max(self.users, 1) / np.maximum(self.buyers[items], 1))
        return bits
