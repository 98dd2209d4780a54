"""From cells to a model's values x_ui."""

from typing import NamedTuple

import numpy as np

from streamcf.config.models import ModelConfig
from streamcf.events.kinds import SECOND
from streamcf.kernels.arrays import Array
from streamcf.ledger.cells import Cells

LANDMARK_STEP = 64  # half-lives
OLDEST = 256  # half-lives before the landmark; older values are 0, as their squares would underflow


class Vectors(NamedTuple):
    """For each of some users (`bounds`), their items in ascending number, with a value and a time."""

    bounds: Array
    item: Array
    value: Array
    time: Array


def restricted(bounds: Array, mask: Array, *columns: Array) -> tuple[Array, ...]:
    """Bounds and columns with only the entries under a mask."""
    if np.count_nonzero(mask) == len(mask):
        return bounds, *columns
    kept = np.flatnonzero(mask)
    return np.searchsorted(kept, bounds), *(column[kept] for column in columns)


def plain_values(cells: Cells, model: ModelConfig) -> Vectors:
    """The ratings, or the activity values, before any centring, decay or normalisation."""
    if model.signal == "ratings":
        present, value, time = ~np.isnan(cells.rating), cells.rating, cells.rated_at
    else:
        present, time = cells.strength > 0, cells.active_at
        value = cells.strength if model.values == "binary" else cells.quantity
    return Vectors(
        *restricted(
            cells.bounds, present, cells.item, np.log1p(value) if model.values == "log-count" else value, time
        )
    )


def landmark(model: ModelConfig, now: int) -> int:
    """The time at which a decayed value is whole. It moves rarely, and only so that nothing overflows."""
    step = int(LANDMARK_STEP * model.half_life_seconds * SECOND)
    return now // step * step if step else 0


def decay(time: Array, model: ModelConfig, landmark: int) -> Array:
    """2^(-age / half-life), with ages counted from the landmark, so that time passes without a change."""
    half_lives = (time - float(landmark)) / (model.half_life_seconds * SECOND)
    return np.where(half_lives < -OLDEST, 0.0, np.exp2(np.clip(half_lives, -OLDEST, LANDMARK_STEP)))


def statistic_values(plain: Vectors, model: ModelConfig, landmark: int) -> Vectors:
    """The values that enter the sums. Item centring is left to the similarity, as means keep moving."""
    bounds, item, value, time = plain
    lengths = np.diff(bounds)

    def user_total(column: Array) -> Array:
        users = np.repeat(np.arange(len(lengths)), lengths)
        total: Array = np.bincount(users, column, len(lengths))[users]
        return total

    if model.values == "user-centered":
        centered = value - user_total(value) / np.repeat(lengths, lengths)
        value = np.where(np.abs(centered) > 1e-12 * np.abs(value), centered, 0.0)
    if model.similarity in ("conditional", "lift"):
        value = np.ones(len(value))  # these count users
    if model.normalize_users:
        squares = user_total(value**2)
        value = value / np.where(squares > 0, squares, 1.0) ** (model.normalize_users / 2)
    if model.half_life is not None:
        value = value * decay(time, model, landmark)
    return Vectors(bounds, item, value, time)
