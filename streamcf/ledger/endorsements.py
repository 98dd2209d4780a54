"""The graph of who trusts or cites whom, from the `endorse` events that stand."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamcf.events import kinds
from streamcf.kernels.arrays import Array
from streamcf.ledger.links import RowsOf, route
from streamcf.ledger.rows import joined, linked_users, pick


class Edges(NamedTuple):
    """Users are given by their hashes."""

    source: Array
    target: Array
    weight: Array


def standing_edges(endorsers: Array, rows_of: RowsOf, downstream: Callable[[Array], Array]) -> Edges:
    """The latest endorsement of each pair. Both ends follow merges, and forgetting either erases it."""
    rows = rows_of(endorsers)[1]
    rows = pick(rows, rows["kind"] == kinds.ENDORSE)
    endorsed = linked_users(rows, kinds.ENDORSE)
    links = rows_of(downstream(np.append(endorsers, endorsed)))[1]
    links = pick(links, kinds.table_of(kinds.MERGE, kinds.FORGET)[links["kind"]])
    source, source_erased = _last_users(rows, rows["user"], links)
    target, target_erased = _last_users(rows, endorsed, links)
    weight = rows["item"].view(np.float32).astype(np.float64)
    order = np.lexsort((weight, weight == 0, rows["time"], target, source))  # a withdrawal wins a tie
    order = order[(~source_erased & ~target_erased & (source != target))[order]]
    latest = np.ones(len(order), bool)
    latest[:-1] = (np.diff(source[order]) != 0) | (np.diff(target[order]) != 0)
    order = order[latest & (weight[order] > 0)]
    return Edges(source[order], target[order], weight[order])


def _last_users(rows: Array, users: Array, links: Array) -> tuple[Array, Array]:
    """Where the rows would end up as events of these users, and a mask of those that a `forget` erases."""
    routed = joined([rows, links])
    routed["user"][: len(rows)] = users
    owners, erased = route(routed)
    return owners[: len(rows)], erased[: len(rows)]
