"""Narrow filters and changes of stock on a large catalogue: `python -m benchmarks.speed.catalogue`."""

from collections.abc import Callable
from functools import partial
from statistics import median

import numpy as np
import pyarrow as pa

import streamcf
from benchmarks.speed.measure import duration, hardware, scratch, timed

ITEMS = 500_000
BRANDS = 1_000
USERS = 100_000
PURCHASES = 1_000_000


def fill(engine: streamcf.Engine) -> None:
    for first in range(0, ITEMS, 50_000):
        engine.ingest(
            [
                {"type": "item", "item": item, "attributes": {"brand": item % BRANDS}, "available": True}
                for item in range(first, first + 50_000)
            ]
        )
    rng = np.random.default_rng(0)
    purchases = {
        "type": pa.repeat("purchase", PURCHASES),
        "user": rng.integers(0, USERS, PURCHASES),
        "item": (rng.random(PURCHASES) ** 4 * ITEMS).astype(int),
        "time": 1_700_000_000 + np.arange(PURCHASES),
    }
    engine.ingest(pa.table(purchases))
    engine.compact()


def typical(query: Callable[..., object], brand_of: Callable[[int], int] | None) -> float:
    """The median time of a query, over 300 users or items."""
    rules = [{"where": {"brand": brand_of(at)}} if brand_of else {} for at in range(300)]
    return median(timed(partial(query, at, **rule)) for at, rule in enumerate(rules))


def main() -> None:
    print(hardware())
    with scratch() as store, streamcf.Engine(store) as engine:
        fill(engine)
        with streamcf.Recommender(store) as shop:
            shop.recommend(0)
            print("first filter on a name:", duration(timed(partial(shop.recommend, 0, where={"brand": 1}))))
            for query in (shop.recommend, shop.similar):
                typical(query, None)
                for name, brand_of in (
                    ("no filter", None),
                    ("one filter", lambda _: 1),
                    ("a new filter", int),
                ):
                    print(f"{query.__name__}, {name}:", duration(typical(query, brand_of)))

            def sell_out(item: int) -> None:
                engine.ingest([{"type": "item", "item": item, "available": False}])
                engine.refresh()
                shop.recommend(0, where={"brand": 1})

            changes = [timed(partial(sell_out, item)) for item in range(1, 30 * BRANDS, BRANDS)]
            print("a change of stock, stored and answered:", duration(median(changes)))


if __name__ == "__main__":
    main()
