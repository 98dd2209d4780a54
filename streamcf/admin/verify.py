"""Checking a store's lists against a rebuild from its events."""

import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from streamcf.config.models import BASKET_LISTS
from streamcf.errors import StoreError
from streamcf.kernels.arrays import Array
from streamcf.query.snapshot import Snapshot
from streamcf.query.stored_lists import Entries
from streamcf.store.folder import Folder
from streamcf.store.locks import Claim
from streamcf.store.membership import Holding
from streamcf.store.view import View, stored_config
from streamcf.writer.inbox_handler import HOLD
from streamcf.writer.ownership import Ownership
from streamcf.writer.requests import asking, ensure_upgraded
from streamcf.writer.upgrade import rebuild_from_events


class Verdict(NamedTuple):
    lists: int
    differences: list[str]


def verify(store: str | os.PathLike[str], progress: Callable[[range], Iterable[int]] = iter) -> Verdict:
    ensure_upgraded(Folder(store))
    with ExitStack() as stack:
        view = stack.enter_context(closing(View(store)))
        if view.head.pending_since is not None or view.head.slow_pending:
            with asking(view.folder, HOLD):
                view.advance()
        comparable = _comparable(view)
        claim = Claim(view.folder)  # inside the store, where erasure reaches it
        stack.callback(claim.release)
        stack.callback(shutil.rmtree, claim.path, ignore_errors=True)
        copy = Folder(claim.path)
        copy.create()
        sections: dict[str, Any] = {"compaction": {"memory_budget_mb": 0}, "cluster": {}}
        rebuild_from_events(view, view.pointer, copy.generations / claim.name, sections)
        copy.point_to(claim.name, view.pointer.secret)
        rebuilt = Snapshot(stack.enter_context(closing(View(claim.path))))
        view.head.list_files = {}  # the lists in RocksDB are to be checked, not their copies
        return _compare(Snapshot(view), rebuilt, comparable, progress)


def _comparable(view: View) -> dict[str, Holding | None]:
    """By model, the lists that a rebuild must give: all, a builder's own, or those that a replica has
    received for just the events that it holds."""
    config, membership = stored_config(view), view.head.membership
    if config.cluster.role != "replica":
        return dict.fromkeys(config.active_models, membership.holding)
    from streamcf.kafka.positions import summed_offsets

    reached, shards = summed_offsets(view.head.positions), membership.holding or Holding()
    level = {at: each for at, each in membership.received.items() if each.exact and each.covered == reached}
    if not level:
        raise StoreError(
            "this replica's lists and events are from different moments, so they cannot be compared; "
            "try again when no events arrive and `lists_lag` is 0, or verify the builders"
        )
    comparable: dict[str, Holding | None] = {}
    for name, model in config.active_models.items():
        slow = model.reads_text or model.user_weights == "pagerank"
        comparable[name] = replace(shards, owned=tuple(at for at in level if level[at].settled or not slow))
    return comparable


def _entries(snapshot: Snapshot, name: str, items: Array) -> Entries:
    return (snapshot.baskets(name) if name.endswith(BASKET_LISTS) else snapshot.lists(name)).entries(items)


def _compare(
    stored: Snapshot,
    rebuilt: Snapshot,
    comparable: dict[str, Holding | None],
    progress: Callable[[range], Iterable[int]],
) -> Verdict:
    differences = [
        f"the store counts {mine} {name}, a rebuild {theirs}"
        for name in ("events", "users")
        if (mine := stored.status()[name]) != (theirs := rebuilt.status()[name])
    ]
    compared, ownership = 0, Ownership(stored.items.names)
    for name in stored.view.head.models.keys() | rebuilt.view.head.models.keys():
        model = name.partition("/")[0]
        due = np.flatnonzero(ownership.mask(comparable.get(model))).astype(np.uint32)
        compared += len(due)
        for first in progress(range(0, len(due), 1024)):
            items = due[first : first + 1024]
            mine, theirs = (_entries(snapshot, name, items) for snapshot in (stored, rebuilt))
            ours, others = [
                items[side.source_item].astype(np.int64) << 32 | side.item for side in (mine, theirs)
            ]
            shared, here, there = np.intersect1d(ours, others, assume_unique=True, return_indices=True)
            apart = ~np.isclose(mine.weight[here], theirs.weight[there], rtol=1e-9, atol=1e-6)
            apart = apart if apart.ndim == 1 else apart[:, 0] | apart[:, 1]
            for item in np.unique(
                np.append(np.setxor1d(ours, others, assume_unique=True), shared[apart]) >> 32
            ):
                differences.append(
                    f"model {name}: the list of {stored.items.names[item]!r} differs from a rebuild"
                )
    return Verdict(compared, differences)
