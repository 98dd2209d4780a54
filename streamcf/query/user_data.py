"""What the store holds about one user."""

from contextlib import suppress
from typing import Any

import numpy as np

from streamcf.events import kinds, schema
from streamcf.events.batch import Batch
from streamcf.events.identity import hash_names
from streamcf.events.parse import format_time, to_objects
from streamcf.kernels.arrays import Array
from streamcf.ledger.links import route
from streamcf.ledger.rows import pick
from streamcf.query.snapshot import Snapshot
from streamcf.store import inbox
from streamcf.store.event_pages import page_of
from streamcf.store.imports import SupersededEvents
from streamcf.store.payloads import possible_ids


def history(snapshot: Snapshot, user: Array, offset: int, end: int | None) -> list[dict[str, Any]]:
    """A page of the ratings and activity that count for a user, newest first."""
    rows = snapshot.profiles.histories(user).rows
    wanted = kinds.IS_INTERACTION[rows["kind"]]
    if end and end < len(times := rows["time"][wanted]):
        wanted &= rows["time"] >= np.partition(times, -end)[-end]
    columns = [rows[name][wanted] for name in ("value", "kind", "item", "time")]
    page = np.lexsort(columns)[::-1][offset:end]
    names = snapshot.items.names
    return [
        {"type": kinds.NAMES[kind], "item": names[item], "value": value, "time": format_time(time)}
        for value, kind, item, time in zip(*(column[page].tolist() for column in columns), strict=True)
    ]


def user_data(snapshot: Snapshot, name: str, user: Array) -> dict[str, Any]:
    """Every stored event that the user sent or that a merge gave them, oldest first; those that an import
    superseded; the posted events that wait for the writer; and the rejections that name them."""
    rows = snapshot.profiles.rows_with_guests(user)
    own = route(rows)[0] == user[0]
    senders = np.append(user, rows["user"][own])
    targets = rows["value"].view(np.uint64)
    on_the_way = (targets == user[0]) | (np.isin(rows["user"], senders) & np.isin(targets, rows["user"]))
    merges = (rows["kind"] == kinds.MERGE) & on_the_way
    rows = pick(rows, (own | merges | (rows["user"] == user[0])) & kinds.IS_EVENT[rows["kind"]])
    rows = pick(rows, np.argsort(rows["time"], kind="stable"))
    linking = kinds.table_of(kinds.MERGE, kinds.ENDORSE)[rows["kind"]]
    others = np.setdiff1d(np.append(rows["user"], rows["value"].view(np.uint64)[linking]), user)
    ids = {int(user[0]): name} | _ids_of(snapshot, others)
    theirs = {ids[sender] for sender in senders.tolist() if sender in ids}
    sources = snapshot.view.sources()
    return {
        "user": name,
        "events": [_event(snapshot, row, ids, sources) for row in rows],
        "superseded": [_event(snapshot, row, ids, sources) for row in _superseded(snapshot, senders)],
        "waiting": _waiting(snapshot, theirs),
        "rejected": [
            each for each in snapshot.view.rejections().values() if theirs & set(possible_ids(each))
        ],
    }


def _event(snapshot: Snapshot, row: Any, ids: dict[int, str], sources: list[str]) -> dict[str, Any]:
    kind = int(row["kind"])
    event: dict[str, Any] = {"type": kinds.NAMES[kind], "user": ids.get(int(row["user"]))}
    if kinds.IS_INTERACTION[kind]:
        event["item"] = snapshot.items.names[row["item"]]
    if kind in (kinds.MERGE, kinds.ENDORSE):
        event["into" if kind == kinds.MERGE else "target"] = ids.get(int(row["value"].view(np.uint64)))
    if kind in schema.VALUE.on:
        event["value"] = float(row["item"].view(np.float32) if kind == kinds.ENDORSE else row["value"])
    event["time"] = format_time(int(row["time"]))
    for field in schema.COLUMNS:
        value = row[field.column].item()
        if kind in field.on and field.type is schema.ID and value:
            event[f"{field.name}_hash"] = f"{value:08x}"
        elif kind in field.on and field.type is not schema.ID and value == value:
            event[field.name] = format_time(int(value)) if field.type is schema.TIME else value
    return event | {"source": sources[row["source"]], "offset": int(row["offset"])}


def _superseded(snapshot: Snapshot, users: Array) -> Array:
    """The events that an import has replaced, and that are kept in case it is undone."""
    rows = SupersededEvents(snapshot.view).rows(np.unique(page_of(users)).tolist())
    return pick(rows, np.isin(rows["user"], users) & kinds.IS_EVENT[rows["kind"]])


def _ids_of(snapshot: Snapshot, users: Array) -> dict[int, str]:
    """The ids behind some hashes. An erased user has none."""
    ids: dict[int, str] = {}
    for names in snapshot.view.user_name_pieces() if len(users) else ():
        hashes = hash_names(names, snapshot.view.pointer.secret)
        ids |= {int(hashes[at]): names[at] for at in np.flatnonzero(np.isin(hashes, users)).tolist()}
    return ids


def _waiting(snapshot: Snapshot, users: set[str]) -> list[dict[str, Any]]:
    found = []
    for body in inbox.read_posts(snapshot.view.folder).values():
        with suppress(ValueError):  # the writer reports a damaged message
            batch = Batch.from_bytes(body)
            found += to_objects(batch.take(np.flatnonzero([user in users for user in batch.user.tolist()])))
    return found
