"""What the demo does to the generated shop, step by step, and what the recommender answers."""

import math
import time
from collections.abc import Iterator
from itertools import chain, islice

import msgspec

from streamcf.demo.delivery import Deliver
from streamcf.demo.experiment import page_views
from streamcf.demo.shop import Event, Shop, item_event
from streamcf.query import Recommender, Result
from streamcf.writer import Engine

SHOPPER = "shopper"
SHOWN = 5


class Line(msgspec.Struct):
    item: str
    title: str
    score: float
    source: str
    because: list[str]  # the titles of the main reasons


class Step(msgspec.Struct):
    happened: str
    events: int
    seconds: float  # to store the events and bring every list up to date
    showing: str
    items: list[Line]


def tour(shop: Shop, engine: Engine, deliver: Deliver, reader: Recommender) -> Iterator[Step]:
    def title(item: str) -> str:
        return str(reader.describe(item)["title"])

    def line(result: Result) -> Line:
        reasons = result.because or []
        because = [title(each.item) for each in reasons if each.contribution >= reasons[0].contribution / 3]
        return Line(result.item, title(result.item), result.score, result.source, because)

    def step(happened: str, events: list[Event], like: str | None = None) -> Step:
        started = time.perf_counter()
        applied = deliver(events)
        engine.compact()
        seconds = time.perf_counter() - started
        if like:
            showing, results = f"Most like the {title(like)}", reader.similar(like, SHOWN)
        else:
            showing, results = "For the shopper", reader.recommend(SHOPPER, n=SHOWN, explain=True)
        return Step(happened, applied, seconds, showing, list(map(line, results)))

    opening = step("Three months of orders are loaded. A new shopper arrives", shop.history(time.time()))
    # One more visit runs the incremental path, so that no later step's time includes loading its kernels.
    step("A customer visits", shop.visit())
    yield opening
    yield step("The shopper buys an Espresso machine", [_purchase(SHOPPER, "espresso-machine")])
    bought = step("The shopper buys a Two-person tent", [_purchase(SHOPPER, "two-person-tent")])
    yield bought
    for first in bought.items[:1]:
        yield step(f"{first.title} sells out", [{"type": "item", "item": first.item, "available": False}])
    launch = [item_event("Solar lantern", "camping", 32.0)]
    for number in range(300):
        launch += (_purchase(f"camper-{number}", item) for item in ("two-person-tent", "solar-lantern"))
    yield step(
        "A Solar lantern is launched; 300 campers buy it with the tent", launch, like="two-person-tent"
    )


def traffic(shop: Shop, deliver: Deliver, reader: Recommender) -> Iterator[None]:
    """Visits in waves, with a faulty event now and then, for as long as the caller iterates.

    New visitors take part in the experiment, the first of them at once so that it has results to show.
    """
    tick, visitors = 0, page_views(shop, reader)
    while True:
        visits = round(6 + 3 * math.sin(tick / 25) + 1.5 * math.sin(tick / 7))
        events = [event for _ in range(visits) for event in shop.visit()]
        events += chain.from_iterable(islice(visitors, 2 if tick else 1_500))
        deliver([*events, shop.faulty_event()] if tick % 100 == 0 else events)
        yield
        time.sleep(0.15)
        tick += 1


def _purchase(user: str, item: str) -> Event:
    return {"type": "purchase", "user": user, "item": item}
