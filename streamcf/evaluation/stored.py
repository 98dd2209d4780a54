"""A store's events, read as any reader would, so that a live writer is not disturbed."""

from collections.abc import Iterator
from functools import cache

from streamcf.events.batch import Batch
from streamcf.events.parse import from_objects
from streamcf.query import Recommender

_USERS_AT_A_TIME = 4_096


def stored_events(shop: Recommender) -> Iterator[Batch]:
    """The histories as they stand, with merges and erasures applied, and the catalogue without times."""
    users = shop.users()
    product_of = cache(lambda item: shop.describe(item).get("group", item))
    for first in range(0, len(users), _USERS_AT_A_TIME):
        some = users[first : first + _USERS_AT_A_TIME]
        events = ((user, event) for user in some for event in shop.history(user))
        yield from_objects(each | {"user": user, "item": product_of(each["item"])} for user, each in events)
    described = ((item, shop.describe(item)) for item in shop.items())
    yield from_objects(fields | {"type": "item", "item": item} for item, fields in described if fields)
