"""A generated shop: products in departments, and customers who keep to a few of them."""

import random
from typing import Any

Event = dict[str, Any]

# Within a department, products that are listed close together tend to share a basket.
_DEPARTMENTS = {
    "coffee": "Espresso machine 349, Burr grinder 89, Espresso beans 14, Milk jug 16, Steel tamper 22, "
    "Descaler 8, Pour-over cone 24, Paper filters 5, Gooseneck kettle 59, Travel mug 19",
    "camping": "Two-person tent 189, Sleeping bag 99, Sleeping mat 54, Head torch 29, Camp stove 45, "
    "Gas canister 7, Cook set 34, Water filter 39, Trail map 11, Dry bag 17",
    "baking": "Stand mixer 279, Mixing bowls 27, Kitchen scale 21, Bread flour 4, Proofing basket 18, "
    "Dough scraper 6, Cast-iron pot 79, Cooling rack 12, Cake tin 15, Piping set 13",
    "cycling": "Road helmet 69, Bike lights 35, Chain lock 42, Floor pump 38, Inner tubes 12, "
    "Tyre levers 5, Chain oil 9, Multi-tool 23, Padded gloves 26, Bottle cage 10",
    "garden": "Raised bed 74, Potting soil 9, Tomato seeds 3, Basil seeds 3, Seed trays 8, "
    "Watering can 18, Hand trowel 12, Garden gloves 9, Pruning shears 28, Bird feeder 20",
    "painting": "Table easel 44, Canvas pack 25, Acrylic paints 31, Brush set 19, Mixing palette 7, "
    "Watercolours 36, Cotton paper 17, Masking tape 4, Sketchbook 13, Graphite pencils 10",
    "yoga": "Yoga mat 48, Cork blocks 21, Stretch strap 9, Bolster 52, Wool blanket 46, "
    "Foam roller 27, Resistance bands 16, Kettlebell 41, Skipping rope 12, Gym towel 11",
    "office": "Standing desk 399, Desk chair 229, Monitor arm 64, Desk lamp 43, Cable tray 18, "
    "Quiet keyboard 85, Wireless mouse 37, Desk mat 22, Dotted notebook 12, Fountain pen 33",
}
CUSTOMERS = 2_000
_DAY = 86_400


def item_event(title: str, department: str, price: float) -> Event:
    item = title.lower().replace(" ", "-")
    return {"type": "item", "item": item, "title": title, "categories": [department], "price": price}


class Shop:
    def __init__(self, seed: int = 1) -> None:
        self._random = random.Random(seed)
        self._shelves = [
            [item_event(title, department, float(price)) for title, price in _products(listed)]
            for department, listed in _DEPARTMENTS.items()
        ]
        self.products = [product for shelf in self._shelves for product in shelf]
        self._interests = [self._random.sample(self._shelves, 2) for _ in range(CUSTOMERS)]

    def history(self, until: float, days: int = 90, visits: int = 5_000) -> list[Event]:
        """The catalogue, then the visits of the days before `until` (Unix seconds)."""
        start = until - days * _DAY
        events = [product | {"time": start} for product in self.products]
        for number in range(visits):
            events += (event | {"time": start + days * _DAY * number / visits} for event in self.visit())
        return events

    def visit(self) -> list[Event]:
        """A customer looks at a few related products, buys most of them and rates some."""
        chance = self._random
        customer = chance.randrange(CUSTOMERS)
        shelf = chance.choice(self._interests[customer] if chance.random() < 0.95 else self._shelves)
        centre = chance.triangular(0, len(shelf), 0)
        places = {int(chance.gauss(centre, 1.3) % len(shelf)) for _ in range(chance.randint(2, 5))}
        events: list[Event] = []
        for place in sorted(places):
            about = {"user": f"customer-{customer}", "item": shelf[place]["item"]}
            events.append({"type": "view"} | about)
            if chance.random() < 0.7:
                events.append({"type": "purchase"} | about)
                if chance.random() < 0.25:
                    stars = round(chance.gauss(3.4 + place % 3 / 2 + customer % 2 / 2, 0.7))
                    events.append({"type": "rating", "value": min(5, max(1, stars))} | about)
        return events

    def faulty_event(self) -> Event:
        """The kind of mistake that a shop's own code makes."""
        faults: list[Event] = [{"item": None}, {"type": "purchased"}, {"time": "yesterday"}, {"value": "two"}]
        return self.visit()[0] | self._random.choice(faults)


def _products(listed: str) -> list[list[str]]:
    return [product.rsplit(" ", 1) for product in listed.split(", ")]
