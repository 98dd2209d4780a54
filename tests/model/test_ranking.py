import numpy as np
import pytest

from streamcf.kernels.topk import Order, sort_chosen, strongest, workspace


@pytest.mark.parametrize("size", [0, 1, 7, 70, 700, 20_000])
@pytest.mark.parametrize("count", [1, 5, 120])
@pytest.mark.parametrize("distinct", [1, 4, 10**6])
def test_selection_equals_a_full_sort_by_rounded_weight_then_rank(size, count, distinct):
    rng = np.random.default_rng(size + count)
    steps = rng.integers(0, distinct + 1, size) * 3
    weights = (steps + rng.uniform(-0.4, 0.4, size)) / 1e6
    items, ranks = rng.permutation(size).astype(np.uint32), rng.permutation(size).astype(np.int32)
    expected = [position for position in np.lexsort((ranks[items], -steps)) if steps[position]][:count]
    order, work = Order(ranks, 1e6, 1e-6), workspace(size)
    found = strongest(weights, items, count, order, work)
    if found == count:
        assert work.chosen[found - 1] == expected[-1]
    sort_chosen(weights, items, found, order, work)
    assert work.chosen[:found].tolist() == expected
