"""What each arm of each placement showed and earned, counted from the stored events.

Nothing is kept between calls. So the figures follow merges, returns and erasure as users' histories do.
"""

from collections.abc import Iterator

import numpy as np

from streamcf.events import kinds
from streamcf.events.identity import mix
from streamcf.events.requests import request_of
from streamcf.kernels.arrays import Array, distinct
from streamcf.ledger.cells import fold, products_of, uncounted
from streamcf.ledger.encoding import short_hashes
from streamcf.ledger.links import Histories
from streamcf.ledger.merge_graph import MergeGraph
from streamcf.ledger.orders import order_names
from streamcf.ledger.returns import kept_quantities
from streamcf.ledger.rows import ROW, pick
from streamcf.query.snapshot import Snapshot
from streamcf.store import layout

WINDOW = 7 * kinds.DAY  # a click earns the purchases of its item for so long

COUNTS = np.dtype(
    [
        *((name, "i8") for name in ("users", "impressions", "clicks", "orders")),
        ("revenue", "f8"),
        # Of the users whose first impression of the placement was in this arm, from then on:
        *((name, "i8") for name in ("exposed", "buyers", "lines", "unpriced_lines")),
        ("spent", "f8"),
        ("spent_squared", "f8"),  # the sum of each user's square
    ]
)

_SHOWING = kinds.table_of(kinds.IMPRESSION, kinds.CLICK)
_NEVER = np.iinfo(np.int64).max
_BLOCK = 5_000  # users whose histories are in memory at a time


def count_arms(snapshot: Snapshot, arms: list[tuple[str, str]]) -> Array:
    """`COUNTS` for each pair of a placement and an arm."""
    counts = np.zeros(len(arms), COUNTS)
    requests = short_hashes([request_of(*arm) for arm in arms])
    placements = np.unique([placement for placement, _ in arms], return_inverse=True)[1]
    for histories in _histories_with_placements(snapshot):
        rows, user = _of_counted_users(snapshot, histories)
        arm = np.full(len(rows), -1)
        showing = np.flatnonzero(_SHOWING[rows["kind"]])
        for number, request in enumerate(requests):
            arm[showing[rows["reference"][showing] == request]] = number
        item = products_of(rows["item"], snapshot.catalogue.products)
        cell = np.unique(user << 32 | item, return_inverse=True)[1]
        purchase = rows["kind"] == kinds.PURCHASE  # the value of a merge is a hash, and no number
        bought, kept = np.where(purchase, [rows["value"], kept_quantities(rows, cell)], 0.0)
        lines = np.flatnonzero(kept > 1e-12 * bought)
        paid = kept * np.nan_to_num(rows["price"])
        shown = np.flatnonzero((rows["kind"] == kinds.IMPRESSION) & (arm >= 0))
        np.add.at(counts["impressions"], arm[shown], 1)
        np.add.at(counts["users"], distinct(user[shown] * len(arms) + arm[shown]) % len(arms), 1)
        np.add.at(counts["clicks"], arm[(rows["kind"] == kinds.CLICK) & (arm >= 0)], 1)
        _credit_clicks(counts, rows, user, arm, cell, lines, paid)
        for placement in distinct(placements[arm[shown]]):
            _follow_exposed(counts, rows, user, arm, shown[placements[arm[shown]] == placement], lines, paid)
    return counts


def _histories_with_placements(snapshot: Snapshot) -> Iterator[Histories]:
    """Those of all who sent an impression or a click, and of the users whom they were merged into."""
    senders = [np.zeros(0, np.uint64)]
    for _, values in snapshot.view.scan_pieces(layout.PAGES):
        rows = np.frombuffer(b"".join(values), ROW)
        senders.append(distinct(rows["user"][_SHOWING[rows["kind"]]]))
    merges = MergeGraph()
    merges.add(np.frombuffer(bytearray().join(snapshot.view.journal(layout.MERGES)[0]), np.uint64))
    users = merges.downstream(np.concatenate(senders))
    for first in range(0, len(users), _BLOCK):
        yield snapshot.profiles.histories(users[first : first + _BLOCK])


def _of_counted_users(snapshot: Snapshot, histories: Histories) -> tuple[Array, Array]:
    """The rows of all but bots and users of trust 0, and the place of each row's user."""
    config, scale = snapshot.config.events, snapshot.view.head.overview.scale
    cells, summaries = fold(histories, config.weights, scale, snapshot.catalogue.products)
    user = np.repeat(np.arange(len(summaries)), np.diff(histories.bounds))
    counted = ~uncounted(cells, summaries, config.max_user_items)[user]
    return pick(histories.rows, counted), user[counted]


def _credit_clicks(
    counts: Array, rows: Array, user: Array, arm: Array, cell: Array, lines: Array, paid: Array
) -> None:
    """Credit each purchase line to the user's last click on its product, if that was within the window."""
    time, reference = rows["time"], rows["reference"].astype(np.int64)
    is_click = rows["kind"] == kinds.CLICK
    both = np.append(np.flatnonzero(is_click), lines)
    both = both[np.lexsort((reference[both], ~is_click[both], time[both], cell[both]))]
    latest = both[np.maximum.accumulate(np.arange(len(both)) * is_click[both])]
    line, click = both[~is_click[both]], latest[~is_click[both]]
    earned = is_click[click] & (arm[click] >= 0) & (cell[click] == cell[line])
    earned &= time[line] - time[click] <= WINDOW
    line, credited = line[earned], arm[click[earned]]
    np.add.at(counts["revenue"], credited, paid[line])
    order = order_names(rows, user)[line]
    np.add.at(
        counts["orders"], credited[np.unique(mix(credited, user[line], order), return_index=True)[1]], 1
    )


def _follow_exposed(
    counts: Array, rows: Array, user: Array, arm: Array, shown: Array, lines: Array, paid: Array
) -> None:
    """Count each user in the arm that they saw first in one placement, with all that they bought since.

    A merge can show a user a second arm. Only the first was drawn before they could react to any.
    """
    shown = shown[np.lexsort((rows["reference"][shown], rows["time"][shown], user[shown]))]
    first = shown[np.diff(user[shown], prepend=-1) != 0]
    since, arm_of = np.full(user[-1] + 1, _NEVER), np.zeros(user[-1] + 1, np.int64)
    since[user[first]], arm_of[user[first]] = rows["time"][first], arm[first]
    later = lines[rows["time"][lines] >= since[user[lines]]]
    spent = np.bincount(user[later], paid[later], len(since))
    np.add.at(counts["exposed"], arm[first], 1)
    np.add.at(counts["buyers"], arm_of[distinct(user[later])], 1)
    np.add.at(counts["lines"], arm_of[user[later]], 1)
    np.add.at(counts["unpriced_lines"], arm_of[user[later]], np.isnan(rows["price"][later]))
    np.add.at(counts["spent"], arm_of, spent)
    np.add.at(counts["spent_squared"], arm_of, spent**2)
