"""What queries answer."""

from typing import Any

from msgspec import Struct


class Reason(Struct, gc=False):
    """How much one item of the profile added to a score."""

    item: str
    contribution: float


class Result(Struct, omit_defaults=True, gc=False):
    item: str
    score: float
    source: str  # "neighbors", or the fallback that gave it
    because: list[Reason] | None = None
    probabilities: dict[float, float] | None = None  # by rating level
    fields: dict[str, Any] | None = None  # those of the catalogue that were asked for


class Placed(Struct, gc=False):
    """A placement's answer. The shop sends `request` back on its impression and its clicks."""

    items: list[Result]
    arm: str
    request: str


class Customer(Struct, gc=False):
    user: str
    score: float


class Rule(Struct, gc=False):
    """Those who have `antecedent` also have `item`."""

    antecedent: str
    item: str
    support: float  # P(antecedent and item)
    confidence: float  # P(item given antecedent)
    lift: float  # confidence / P(item)
