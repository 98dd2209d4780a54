"""The lists that need no model: bestsellers, and what a user has viewed."""

import numpy as np

from streamcf.events import kinds
from streamcf.ledger.cells import products_of
from streamcf.ledger.rows import effective_times, pick
from streamcf.query.answers import Page
from streamcf.query.choice import NO_BOOSTS, Rules
from streamcf.query.results import Result
from streamcf.query.snapshot import Snapshot


def bestsellers(snapshot: Snapshot, days: float | None, rules: Rules, page: Page) -> list[Result]:
    ranking, few = snapshot.bestsellers.ranking(days), snapshot.catalogue.few_allowed(rules.allowed)
    likely = ranking.head if few is None else few[ranking.orders[few] > 0]
    items, scores = snapshot.chooser.best(likely, ranking.orders[likely], rules, page.end)
    if few is None and (len(items) < page.end or len(rules.boosts)):
        sold = ranking.sold
        items, scores = snapshot.chooser.best(sold, ranking.orders[sold], rules, page.end)
    return _page(snapshot, items, scores, "bestsellers", page)


def recently_viewed(snapshot: Snapshot, user: int, rules: Rules, page: Page) -> list[Result]:
    """The score is 1 for the newest, then 1/2, 1/3 and so on. Boosts do not apply."""
    rows = snapshot.profiles.get(user).rows
    rows = pick(rows, kinds.table_of(kinds.VIEW, kinds.CLICK)[rows["kind"]] & (rows["value"] > 0))
    items = products_of(rows["item"], snapshot.catalogue.products)
    items = items[np.lexsort((snapshot.items.ranks[items], -effective_times(rows)))]
    items = items[np.sort(np.unique(items, return_index=True)[1])].astype(np.uint32)
    keys = np.arange(len(items), 0.0, -1)
    chosen = snapshot.chooser.best(items, keys, rules._replace(boosts=NO_BOOSTS), page.end)[0]
    return _page(snapshot, chosen, [1 / (1 + place) for place in range(len(chosen))], "viewed", page)


def _page(snapshot: Snapshot, items: list[int], scores: list[float], source: str, page: Page) -> list[Result]:
    pairs = zip(items[page.offset :], scores[page.offset :], strict=True)
    return [Result(snapshot.items.names[item], score, source) for item, score in pairs]
