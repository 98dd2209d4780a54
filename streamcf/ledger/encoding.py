"""From a batch of users' events to rows."""

from typing import NamedTuple

import numpy as np

from streamcf.events import kinds, schema
from streamcf.events.batch import Batch, Ids
from streamcf.events.identity import hash_names, mix
from streamcf.kernels.arrays import Array
from streamcf.ledger.items import ItemNames
from streamcf.ledger.rows import blank_rows, joined, pick


class Encoded(NamedTuple):
    rows: Array  # one for each event, and after them a guest note for each merge
    users: Ids  # the id behind each row's hash


def encode(batch: Batch, secret: int, items: ItemNames, sources: Array) -> Encoded:
    """New item ids get their numbers here. The batch holds no catalogue events."""
    rows = blank_rows(len(batch))
    for name in ("key", "time", "value", "kind", "timed", "offset"):
        rows[name] = getattr(batch, name)
    if batch.lead is not None:
        rows["lead"] = batch.lead
    rows["source"] = sources
    rows["user"] = hash_names(batch.user.names, secret)[batch.user.codes]
    about_item = kinds.IS_INTERACTION[batch.kind]
    where = slice(None) if about_item.all() else np.flatnonzero(about_item)
    named = batch.item if isinstance(where, slice) else batch.item.take(where)
    rows["item"][where] = items.intern(named.names)[named.codes]
    for field in schema.COLUMNS:
        column = batch.columns.get(field.name)
        if isinstance(column, Ids):
            present = column.present()
            rows[field.column][present] = short_hashes(column.names)[column.codes[present]]
        elif column is not None:
            rows[field.column] = column
    _encode_endorsements(batch, secret, rows)
    return _with_guest_notes(batch, secret, rows)


def encode_cancellations(orders: list[tuple[str, str]], secret: int, source: int, time: int) -> Array:
    """A row for each user and order."""
    rows = blank_rows(len(orders))
    rows["user"] = hash_names([user for user, _ in orders], secret)
    rows["reference"] = short_hashes([order for _, order in orders])
    rows["key"] = mix(rows["reference"].astype(np.uint64))
    rows["kind"], rows["source"], rows["time"], rows["timed"] = kinds.CANCELLATION, source, time, True
    return rows


def short_hashes(names: list[str]) -> Array:
    """None is 0, which stands for no id."""
    hashes: Array = (hash_names(names) >> np.uint64(32)).astype(np.uint32) | np.uint32(1)
    return hashes


def _encode_endorsements(batch: Batch, secret: int, rows: Array) -> None:
    endorsing = np.flatnonzero(batch.kind == kinds.ENDORSE)
    if len(endorsing):
        endorsed = [batch.details[row]["target"] for row in endorsing.tolist()]
        rows["item"].view(np.float32)[endorsing] = np.abs(batch.value[endorsing])
        rows["value"].view(np.uint64)[endorsing] = hash_names(endorsed, secret)


def _with_guest_notes(batch: Batch, secret: int, rows: Array) -> Encoded:
    merges = np.flatnonzero(batch.kind == kinds.MERGE)
    if len(merges) == 0:
        return Encoded(rows, batch.user)
    targets = [batch.details[row]["into"] for row in merges.tolist()]
    guests, hashes = rows["user"][merges], hash_names(targets, secret)
    ties = hash_names(targets)
    # Merges of one `version` can also differ in their times.
    ties = np.where(np.isnan(rows["version"][merges]), ties, mix(ties, rows["time"][merges]))
    rows["item"][merges] = ties >> np.uint64(32)
    rows["value"].view(np.uint64)[merges] = hashes
    notes = pick(rows, merges)
    notes["user"] = hashes
    notes["value"].view(np.uint64)[:] = guests
    notes["kind"] = kinds.GUEST
    notes["key"] = mix(guests)
    codes = np.append(batch.user.codes, len(batch.user.names) + np.arange(len(merges)))
    return Encoded(joined([rows, notes]), Ids(codes, batch.user.names + targets))
