"""Taking forgotten users out of every file. A `forget` hides their events at once; this removes them."""

import json
import logging
import time

import numpy as np

from streamcf.config.section import seconds
from streamcf.events import kinds
from streamcf.kernels.arrays import Array
from streamcf.ledger.links import route
from streamcf.ledger.rows import identities, joined, pick
from streamcf.store.event_pages import bucket_of, page_of
from streamcf.writer.generation import Generation

_log = logging.getLogger(__name__)


def purge_due(live: Generation) -> bool:
    """A purge waits for half of its deadline, so that one rewrite of the store serves many erasures."""
    since = live.database.head.erasure.since
    return since is not None and time.time() - since > seconds(live.config.events.erase_within) / 2


def purge(live: Generation) -> None:
    """Lists wait only while the users' own rows are removed, not while the tables are rewritten."""
    state = live.database.head.erasure
    with live.erasing, live.guarded():
        with live.transaction():
            state.request()  # until this is done, the disk must say that it is due
            began, requests = time.time(), state.requests
        with live.compacting:
            live.compact(slow=False)  # first, so that the old lists go with the old tables
            events = _remove_events(live)
            names = _remove_names(live)
            if state.scrub_due:
                live.updater.drop_outdated_lists()
            live.compact(slow=False, force=state.scrub_due)
        if scrub := state.scrub_due:
            with live.locked():
                live.database.flush()
            live.database.scrub()
        with live.transaction():
            state.since = None if state.requests == requests else began
            state.scrub_due &= not scrub
            live.database.retire_tables()
    if scrub:
        _log.info("Erased %s events and %s user ids from every file", events, names)


def _remove_events(live: Generation) -> int:
    """Only of the rows that the models have seen, so that they hold nothing that can no longer be read."""
    log = live.log
    with live.transaction() as batch:
        users = log.merges.upstream(log.erasures.users)
        rows = log.reader(log.folded_chunks).rows_of(users)[1]
        hidden, copies = route(rows)[1], log.erasures.traced(rows)
        doomed = pick(rows, hidden | copies)
        log.add(batch, log.erasures.traces_of(doomed))
        if (copies & ~hidden).any():
            log.refold_everything()
        links = pick(rows, kinds.table_of(kinds.MERGE, kinds.FORGET)[rows["kind"]])
        pages = np.unique(page_of(users))
        superseded = log.superseded.rows(pages.tolist())
        erased = identities(superseded)[route(joined([superseded, links]))[1][: len(superseded)]]
        if len(erased):
            log.superseded.drop_rows(batch, pages.tolist(), lambda rows: np.isin(identities(rows), erased))
        live.database.head.erasure.scrub_due |= len(doomed) + len(erased) > 0
    hashes = identities(doomed)
    # All of these users' pages, since their chunks may hold superseded versions of erased events.
    live.rewrite(
        pages,
        np.unique(bucket_of(doomed["user"])),
        lambda rows: np.isin(identities(rows), hashes),
        hidden=True,
    )
    return len(doomed)


def _remove_names(live: Generation) -> int:
    with live.transaction() as batch:
        names = live.user_names.drop(batch, _without_history(live))
        live.database.head.erasure.scrub_due |= bool(names)
        spellings = {*names, *(json.dumps(name)[1:-1] for name in names)}
        live.rejections.blank_forgotten()
        live.rejections.blank(lambda each: any(name in each.payload for name in spellings))
    return len(names)


def _without_history(live: Generation) -> Array:
    """The forgotten users and their guests who neither sent nor were given any event that still stands."""
    users = live.log.merges.upstream(live.log.erasures.users)
    rows = live.log.reader().rows_of(users)[1]
    owners, erased = route(rows)
    standing = kinds.IS_PERSONAL[rows["kind"]] & ~erased
    return np.setdiff1d(users, np.append(owners[standing], rows["user"][standing]))
