"""`weighted-average` and `regression`: estimate a user's value for an item from that item's own list."""

from typing import NamedTuple

import numpy as np

from streamcf.config.models import ModelConfig
from streamcf.kernels.arrays import Array
from streamcf.kernels.jit import Direct, kernel, njit_noalloc
from streamcf.kernels.topk import PRECISION, Order, Workspace, strongest


class Neighbors(NamedTuple):
    """Item i's list is `length[i]` entries from `start[i]`."""

    start: Array
    length: Array
    item: Array
    weight: Array
    values: Array  # as stored: for regression, a slope and an intercept follow the numerator


class Recipe(NamedTuple):
    """How to estimate for one user."""

    item: Array  # the user's items
    value: Array
    k: int
    min_neighbors: int
    item_centered: bool
    regression: bool
    means: Array  # by item, if item-centred; NaN for an item that has only text
    base: float  # the user's mean, their leaning, or 0
    slack: float  # the weight of the baseline itself among the neighbours


class EstimateScratch(NamedTuple):
    """The user's values by item, NaN between calls; then one candidate's rated neighbours."""

    rated: Array
    item: Array
    weight: Array
    value: Array  # less its baseline


def new_scratch(items: int) -> EstimateScratch:
    return EstimateScratch(
        np.full(items, np.nan), np.empty(items, np.uint32), np.empty(items), np.empty(items)
    )


def damped_means(totals: Array, raters: Array, prior: float) -> Array:
    """Each item's mean rating, as if `prior` more users had given it everyone's mean."""
    means: Array = (totals + prior * totals.sum() / (raters.sum() or 1.0)) / (raters + prior)
    return means


def recipe(model: ModelConfig, means: Array, item: Array, value: Array) -> Recipe:
    """Under a `prior`, `means` are the damped ones."""
    base = slack = 0.0
    item, value = np.ascontiguousarray(item, np.uint32), np.ascontiguousarray(value, np.float64)
    means = np.ascontiguousarray(means, np.float64)
    if model.prior:
        base = _SURPLUS.call(item, value, means) / (len(item) + model.prior)
        slack = model.prior / (model.prior + model.shrinkage)  # a perfect neighbour with so many co-raters
    elif model.values == "user-centered" and len(value):
        base = float(value.sum()) / len(value)
    regression = model.score == "regression"
    centered = model.values == "item-centered" and not regression
    k = model.k or len(means)
    return Recipe(item, value, k, model.min_neighbors, centered, regression, means, base, slack)


@njit_noalloc
def _surplus(item: Array, value: Array, means: Array) -> float:
    total = 0.0
    for entry in range(len(item)):
        total += value[entry] - means[item[entry]]
    return total


_SURPLUS = Direct(_surplus)


@kernel
def transposed(lists: Neighbors, source_items: Array, size: int) -> Neighbors:
    """For each of `size` items, where it stands in these lists: the list's source item, and the weight."""
    length = np.zeros(size, np.int64)
    for source_item in source_items:
        for other in lists.item[
            lists.start[source_item] : lists.start[source_item] + lists.length[source_item]
        ]:
            length[other] += 1
    start, total, columns = np.cumsum(length), length.sum(), lists.values.shape[1]
    item, weight, values = np.empty(total, np.uint32), np.empty(total), np.empty((total, columns))
    for source_item in source_items:
        for entry in range(lists.start[source_item], lists.start[source_item] + lists.length[source_item]):
            place = start[lists.item[entry]] = start[lists.item[entry]] - 1
            item[place], weight[place] = source_item, lists.weight[entry]
            for column in range(columns):
                values[place, column] = lists.values[entry, column]
    return Neighbors(start, length, item, weight, values)


@njit_noalloc
def _gather(lists: Neighbors, item: int, recipe: Recipe, centered: bool, scratch: EstimateScratch) -> int:
    start, found = lists.start[item], 0
    others = lists.item[start : start + lists.length[item]]
    for entry in range(len(others)):
        other = others[entry]
        value = scratch.rated[other]
        if not np.isnan(value):
            if recipe.regression:
                value = lists.values[start + entry, 1] * value + lists.values[start + entry, 2]
            elif centered:
                value -= recipe.means[item] if np.isnan(recipe.means[other]) else recipe.means[other]
            scratch.item[found], scratch.weight[found] = other, lists.weight[start + entry]
            scratch.value[found] = value - recipe.base
            found += 1
    return found


@njit_noalloc
def predict(
    lists: Neighbors,
    recipe: Recipe,
    items: Array,
    scores: Array,
    scratch: EstimateScratch,
    ranks: Array,
    work: Workspace,
) -> int:
    """b + sum_j w_ij (r_uj - b_j) / sum_j w_ij, or NaN; gives how many neighbours the last item used."""
    for entry in range(len(recipe.item)):
        scratch.rated[recipe.item[entry]] = recipe.value[entry]
    count, order = 0, Order(ranks, PRECISION, -np.inf)
    for index, item in enumerate(items):
        centered = recipe.item_centered and not np.isnan(recipe.means[item])
        found = _gather(lists, item, recipe, centered, scratch)
        count = strongest(scratch.weight[:found], scratch.item, recipe.k, order, work)
        total, weights = 0.0, recipe.slack
        for term in work.chosen[:count]:
            total += scratch.weight[term] * scratch.value[term]
            weights += scratch.weight[term]
        base = recipe.base + (recipe.means[item] if centered else 0.0)
        scores[index] = base + total / weights if count >= recipe.min_neighbors else np.nan
    for item in recipe.item:
        scratch.rated[item] = np.nan
    return count
