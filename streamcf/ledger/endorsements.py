"""The graph of who trusts or cites whom, from the `endorse` events that stand."""

from typing import NamedTuple

import numpy as np

from streamcf.events import kinds
from streamcf.kernels.arrays import Array
from streamcf.ledger.ledger import Ledger
from streamcf.ledger.links import reachable, route
from streamcf.ledger.rows import joined, linked_users, pick


class Edges(NamedTuple):
    """Users are given by their hashes."""

    source: Array
    target: Array
    weight: Array


def standing_edges(ledger: Ledger) -> Edges:
    """The latest endorsement of each pair. Both ends follow merges, and forgetting either erases it."""
    rows = ledger.rows_at(np.fromiter(ledger.endorsers, np.int64))[1]
    rows = pick(rows, rows["kind"] == kinds.ENDORSE)
    source, source_erased = _final_users(ledger, rows, rows["user"])
    target, target_erased = _final_users(ledger, rows, linked_users(rows, kinds.ENDORSE))
    weight = rows["item"].view(np.float32).astype(np.float64)
    order = np.lexsort((weight, weight == 0, rows["time"], target, source))  # a withdrawal wins a tie
    order = order[(~source_erased & ~target_erased & (source != target))[order]]
    latest = np.ones(len(order), bool)
    latest[:-1] = (np.diff(source[order]) != 0) | (np.diff(target[order]) != 0)
    order = order[latest & (weight[order] > 0)]
    return Edges(source[order], target[order], weight[order])


def _final_users(ledger: Ledger, rows: Array, users: Array) -> tuple[Array, Array]:
    """Where the rows would end up as events of these users, and a mask of those that a `forget` catches."""
    known = reachable(users[ledger.users.find(users) >= 0], kinds.MERGE, ledger.rows_of)
    links = ledger.rows_of(known)[1]
    routed = joined([rows, pick(links, np.isin(links["kind"], (kinds.MERGE, kinds.FORGET)))])
    routed["user"][: len(rows)] = users
    owners, erased = route(routed)
    return owners[: len(rows)], erased[: len(rows)]
