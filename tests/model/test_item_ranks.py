import random

import pytest

from streamcf.ledger.items import ItemNames

IDS = {
    "rising": lambda rng, number: f"{number:05}",
    "falling": lambda rng, number: f"{99_999 - number}",
    "random": lambda rng, number: f"{rng.random()}",
    "in one gap": lambda rng, number: "az"[number] if number < 2 else f"m{9_999 - number}",
}


@pytest.mark.parametrize("ids", IDS)
def test_ranks_rise_with_the_ids_however_items_arrive(ids):
    rng, items = random.Random(0), ItemNames()
    for _ in range(200):
        earlier = items.ranks
        copy = earlier.copy()
        items.intern([IDS[ids](rng, len(items) + more) for more in range(rng.choice([1, 1, 2, 7]))])
        assert [items.names[item] for item in items.ranks.argsort()] == sorted(items.names)
        assert len(set(items.ranks.tolist())) == len(items)
        assert earlier.tolist() == copy.tolist()  # a compaction may still be using them
