"""The customers for a product: the users of its neighbours, ordered by the ranker's score for it."""

import numpy as np

from streamcf.config.models import NEAR_LISTS, TEXT_LISTS
from streamcf.kernels.arrays import Array
from streamcf.query.answers import below
from streamcf.query.blend import Blend, Question
from streamcf.query.results import Customer
from streamcf.ranking.record import NEW_ITEMS
from streamcf.store import item_users, layout, lists

GUEST_PREFIXES = "guest:", "order:"  # of the ids that imports and consumers make from guests' order ids
BLOCK = 300  # users are scored so many at a time, those with the most related items first
_NEIGHBOURS = 15  # from each kind of list


def related_lists(blend: Blend, item: Array) -> tuple[list[bytes | None], Array]:
    """The stored users of the item and then of its neighbours, and the weight of each neighbour."""
    snapshot, name = blend.snapshot, blend.name
    near = snapshot.baskets(name + NEAR_LISTS).entries(item)
    found = [snapshot.lists(name).entries(item), near._replace(weight=near.weight[:, 0].astype(np.float64))]
    if len(near.item) < _NEIGHBOURS:
        found.append(snapshot.lists(name + TEXT_LISTS).entries(item))
    items, weights = item.tolist(), []
    for entries in found:
        best, scores = snapshot.chooser.best(
            entries.item, entries.weight, snapshot.chooser.no_rules, _NEIGHBOURS
        )
        items += best
        weights += [score / scores[0] for score in scores]
    keys = layout.all_numbered(layout.list_prefix(item_users.NAME), np.array(items))
    return snapshot.view.get_many(keys), np.array(weights)


def related_users(stored: list[bytes | None], weights: Array) -> Array:
    """The short hashes of the neighbours' users who are not the item's own, the most related first."""
    bounds, *entries = lists.decode(stored, 1)
    hashes = item_users.short_hashes(*entries)
    users, places = np.unique(hashes[bounds[1] :], return_inverse=True)
    votes = np.bincount(places, np.repeat(weights, np.diff(bounds)[1:]), len(users))
    order = np.argsort(-votes, kind="stable")
    return users[order][~np.isin(users, hashes[: bounds[1]])[order]]


def as_customer(blend: Blend, user: str, hashed: int, item: Array) -> Customer | None:
    """None if the user has the item by now, or no history."""
    known = blend.snapshot.profiles.get(hashed)
    profile = known.profile(blend.model)
    if len(profile.item) == 0 or len(item) == 0 or item[0] in known.cells.item:
        return None
    blend.ask(Question(NEW_ITEMS, profile))
    return Customer(user, float(blend.scores(item)[0]))


def after(earlier: list[Customer], block: list[Customer | None]) -> list[Customer]:
    """A block's customers in order, with scores below those of the earlier blocks."""
    customers = sorted(filter(None, block), key=lambda each: (-round(each.score, 9), each.user))
    scores = below([each.score for each in customers], [each.score for each in earlier[-1:]])
    return [Customer(each.user, score) for each, score in zip(customers, scores, strict=True)]
