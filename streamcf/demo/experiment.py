"""The demo's experiment: on a product's page, what is bought with it against the bestsellers."""

import itertools
import random
from collections.abc import Iterator

from streamcf.demo.shop import Event, Shop
from streamcf.query import Recommender

PLACEMENT = "product-page"
PLACEMENTS = {
    PLACEMENT: {
        "n": 5,
        "fields": ["categories", "price"],
        "arms": {"ours": {"query": "bought_together"}, "control": {"query": "bestsellers"}},
    }
}


def page_views(shop: Shop, reader: Recommender) -> Iterator[list[Event]]:
    """The events of one new visitor after another. They prefer products of the page's own department."""
    chance = random.Random(1)
    for number in itertools.count() if PLACEMENT in reader.config.placements else ():
        user, product = f"visitor-{number}", chance.choice(shop.products)
        answer = reader.place(PLACEMENT, user, [product["item"]])
        events: list[Event] = [
            {"type": "view", "user": user, "item": product["item"]},
            {"type": "impression", "user": user, "request": answer.request},
        ]
        bought = {product["item"]: product["price"]} if chance.random() < 0.08 else {}
        for shown in answer.items:
            fields = shown.fields or {}
            if chance.random() < (0.12 if list(fields["categories"]) == product["categories"] else 0.02):
                events.append({"type": "click", "user": user, "item": shown.item, "request": answer.request})
                if chance.random() < 0.4:
                    bought[shown.item] = fields["price"]
        yield events + [
            {"type": "purchase", "user": user, "item": item, "price": price, "order": user}
            for item, price in bought.items()
        ]
