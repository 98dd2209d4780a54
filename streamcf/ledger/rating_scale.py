"""Judging a shop's rating scale from its ratings, so that a few stray ones change nothing."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from streamcf.kernels.arrays import Array

_MIDDLES = {1.0: 0.5, 5.0: 3.0, 10.0: 5.0, 100.0: 50.0}  # by the top of the scale: thumbs, stars, ...
_MANY = 10  # ratings; fewer beyond a scale are strays, unless they are half of the ratings
_DIGITS = 4  # that a tally keeps of a rating, which bounds its size


class RatingScale(NamedTuple):
    """A rating outside the two bounds counts as none."""

    lowest: float = 0.0
    highest: float = 5.0
    dislike_below: float = 3.0


def declared_scale(lowest: float, highest: float) -> RatingScale:
    return RatingScale(float(lowest), float(highest), (lowest + highest) / 2)


class RatingTally:
    """How often each rating stands."""

    def __init__(self) -> None:
        self._counts: Counter[float] = Counter()

    def add(self, ratings: Array, sign: int = 1) -> None:
        values, counts = np.unique(ratings, return_counts=True)
        unit = 10.0 ** (_DIGITS - 1 - np.floor(np.log10(np.maximum(np.abs(values), 1e-6))))
        for value, count in zip((np.round(values * unit) / unit).tolist(), counts.tolist(), strict=True):
            self._counts[value] += sign * count
            if not self._counts[value]:
                del self._counts[value]

    def range_within(self, scale: RatingScale) -> tuple[float, float]:
        """The lowest and the highest rating on the scale; zeros if there is none."""
        within = [value for value in self._counts if scale.lowest <= value <= scale.highest]
        return min(within, default=0.0), max(within, default=0.0)

    def scale(self) -> RatingScale:
        """The smallest usual scale that holds nine ratings in ten."""
        if not self._counts:
            return RatingScale()
        values, counts = (np.array(column) for column in zip(*sorted(self._counts.items()), strict=True))
        wild = np.abs(values) > max(_MIDDLES)
        if _no_strays(counts, wild):
            return _unusual_scale(values, counts)
        return _usual_scale(values[~wild], counts[~wild])


def _no_strays(counts: Array, mask: Array) -> bool:
    """Whether the ratings under a mask are too many to pass over."""
    some, total = counts[mask].sum(), counts.sum()
    return bool(10 * some > total and (some >= _MANY or 2 * some >= total))


def _usual_scale(values: Array, counts: Array) -> RatingScale:
    total = counts.sum()
    top = next(top for top in _MIDDLES if not _no_strays(counts, values > top))
    # Mostly single stars are not thumbs: those have few ratings above 1 beside their zeros.
    if top == 1 and counts[values > 1].sum() > max(min(counts[values <= 0].sum(), total / 10), total / 100):
        top = 5.0
    if top == 1:
        return RatingScale(-1.0, 1.0, _MIDDLES[top])

    def in_use(mask: Array) -> bool:
        return bool(counts[mask].sum() > min(total / 10, max(total / 100, _MANY - 1)))

    # A scale such as 1 to 6, or one with negative ratings, may be used too thinly to move the middle.
    highest = 2 * top if in_use((values > top) & (values <= 2 * top)) else top
    lowest = -highest if in_use((values < 0) & (values >= -highest)) else 0.0
    return RatingScale(lowest, highest, 0.0 if _no_strays(counts, values < 0) else _MIDDLES[top])


def _unusual_scale(values: Array, counts: Array) -> RatingScale:
    """Bounds at a power of ten well beyond most ratings, so that they rarely move."""
    usual = np.quantile(np.abs(values), 0.9, weights=counts, method="inverted_cdf")
    bound = float(10.0 ** np.ceil(np.log10(max(usual, 100.0)) + 1))
    return RatingScale(-bound, bound, _MIDDLES[100.0])
