"""The questions about orders, and the simple rules that a shop could answer each with.

Each returning user's first order after the cut is asked for three times, knowing only what came
before the cut: whole, from the user and one of its items, and from that item alone.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from streamcf.evaluation.cases import sample
from streamcf.evaluation.log import EventLog
from streamcf.events import kinds
from streamcf.events.batch import Ids
from streamcf.kernels.arrays import Array
from streamcf.ranking.record import CART, NEXT_ORDER, TOGETHER

OWN, OWN_RECENT = "(own most bought)", "(own recent)"
COUNTS, COSINE, TRENDING = "(same-order counts)", "(same-order cosine)", "(trending orders)"
RULES = {
    NEXT_ORDER: (OWN, OWN_RECENT, TRENDING),
    CART: (OWN, OWN_RECENT, COUNTS, COSINE, TRENDING),
    TOGETHER: (COUNTS, COSINE, TRENDING),
}
_OWN_HALF_LIFE, _TREND_HALF_LIFE = 120 * kinds.DAY, 7 * kinds.DAY


class OrderCase(NamedTuple):
    user: int
    wanted: Array
    given: int | None  # the item in the cart


class OrderExam:
    """`cases` are by question; a question has none if the orders do not allow it."""

    def __init__(self, log: EventLog, start: int, limit: int, seed: int) -> None:
        events = log.events
        rows = np.flatnonzero((events.kind == kinds.PURCHASE) & (events.value > 0))
        names = events.time[rows]
        if isinstance(named := events.columns.get("order"), Ids):
            names = np.where(named.present()[rows], kinds.NO_TIME + named.codes[rows].astype(np.int64), names)
        names = np.unique(names, return_inverse=True)[1]
        _, first, order = np.unique(names << 32 | log.user[rows], return_index=True, return_inverse=True)
        began, buyer = rows[first], log.user[rows[first]]
        shape = len(first), len(events.item.names)
        known = rows < start
        self._lines = _binary(order[known], log.item[rows[known]], shape)
        self._by_item = self._lines.T.tocsr()
        self._by_user = _binary(buyer, np.arange(len(first)), (len(events.user.names), len(first)))
        self._ages = np.maximum(events.time[start - 1] - events.time[began], 0)
        self._orders = self._by_item @ np.ones(len(first))
        self._trend = self._by_item @ np.exp2(-self._ages / _TREND_HALF_LIFE)
        later = np.flatnonzero((began >= start) & np.isin(buyer, buyer[began < start]))
        later = later[began[later].argsort()]
        later = later[np.unique(buyer[later], return_index=True)[1]]
        whole, random = _binary(order, log.item[rows], shape), np.random.default_rng(seed)
        self.cases: dict[str, list[OrderCase]] = {question: [] for question in RULES}
        for each in later[sample(len(later), limit, seed)].tolist():
            user, items = int(buyer[each]), whole[[each]].indices
            self.cases[NEXT_ORDER].append(OrderCase(user, items, None))
            if len(items) > 1:
                given = int(random.choice(items))
                for question in (CART, TOGETHER):
                    self.cases[question].append(OrderCase(user, items[items != given], given))

    def answer(self, rule: str, case: OrderCase, n: int) -> Array:
        """Trending items break ties and fill the list."""
        scores: dict[str, Callable[[], Array]] = {
            OWN: lambda: self._own(case.user, np.inf),
            OWN_RECENT: lambda: self._own(case.user, _OWN_HALF_LIFE),
            COUNTS: lambda: self._together(case.given),
            COSINE: lambda: self._together(case.given) / np.sqrt(np.maximum(self._orders, 1)),
            TRENDING: lambda: self._trend,
        }
        score = scores[rule]() + 1e-12 * self._trend
        if case.given is not None:
            score[case.given] = -1.0
        top = np.argpartition(-score, min(n, len(score) - 1))[:n]
        best: Array = top[np.argsort(-score[top])]
        return best

    def _own(self, user: int, half_life: float) -> Array:
        orders = self._by_user[[user]].indices
        return np.exp2(-self._ages[orders] / half_life) @ self._lines[orders]  # type: ignore[no-any-return]

    def _together(self, item: int | None) -> Array:
        orders = self._by_item[[item]].indices
        return np.ones(len(orders)) @ self._lines[orders]  # type: ignore[no-any-return]


def _binary(rows: Array, columns: Array, shape: tuple[int, int]) -> sparse.csr_array:
    return (sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape) > 0).astype(np.float64)
