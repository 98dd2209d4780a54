"""Query parameters. One definition both reads them and documents them.

FastAPI does this job too, but a recommendation through it takes 2.3 times as long.
"""

from typing import Annotated, get_origin
from urllib.parse import parse_qs

import msgspec
from msgspec import Meta, field

from streamcf import limits
from streamcf.errors import InputError
from streamcf.events.fields import quoted

MAX_QUERY_BYTES = 60_000
IN_PATH = "name"  # this parameter is a part of the path

Id = Annotated[str, Meta(min_length=1, max_length=limits.MAX_ID_LENGTH)]
Ids = Annotated[tuple[Id, ...], Meta(min_length=1)]
Count = Annotated[int, Meta(ge=1, description="How many; at most `http.max_n`.")]
Offset = Annotated[int, Meta(ge=0, le=limits.MAX_RESULTS, description="Results to skip.")]
Model = Annotated[str, Meta(description="A model's name.")]
Explain = Annotated[bool, Meta(description="Add `because` to each result.")]
Price = Annotated[float, Meta(ge=0, le=1e300, description="Items without a price are left out.")]
Boost = Annotated[str, Meta(pattern=r":[0-9]*\.?[0-9]+$", examples=["shoes:1.5"])]


class Parameters(msgspec.Struct, kw_only=True, gc=False):
    pass


class PageParameters(Parameters, kw_only=True):
    n: Count = 10
    offset: Offset = 0


class RuleParameters(Parameters, kw_only=True):
    category: Annotated[tuple[Id, ...], Meta(description="Only items in one of these.")] = ()
    where: Annotated[tuple[str, ...], Meta(description="NAME:VALUE, !NAME:VALUE or NAME:MIN..MAX.")] = ()
    exclude: Annotated[tuple[Id, ...], Meta(description="Items to leave out.")] = ()
    min_price: Price | None = None
    max_price: Price | None = None
    boost: Annotated[tuple[Boost, ...], Meta(description="ITEM:FACTOR multiplies a score.")] = ()
    category_boost: Annotated[tuple[Boost, ...], Meta(description="CATEGORY:FACTOR.")] = ()
    pin: Annotated[tuple[str, ...], Meta(description="PLACE:ITEM puts an item at a place, from 1.")] = ()
    fields: Annotated[tuple[Id, ...], Meta(description="Catalogue fields to add.")] = field(
        default=(), name="field"
    )


class ListParameters(RuleParameters, kw_only=True):
    n: Count = 10
    offset: Offset = 0


class RankingParameters(ListParameters, kw_only=True):
    model: Model | None = None
    explain: Explain = False
    diversity: Annotated[float, Meta(ge=0, le=1, description="Trade score for variety.")] | None = None


class BoughtTogetherParameters(RankingParameters, kw_only=True):
    items: Ids = field(name="item")


class BuyAgainParameters(RankingParameters, kw_only=True):
    user: Id


class RankParameters(RuleParameters, kw_only=True):
    items: Ids = field(name="item")
    user: Id | None = None
    model: Model | None = None
    explain: Explain = False


class RecentlyViewedParameters(ListParameters, kw_only=True):
    user: Id


class BestsellersParameters(ListParameters, kw_only=True):
    days: Annotated[float, Meta(gt=0, description="Count only the orders of so many days.")] | None = None


class AudienceParameters(PageParameters, kw_only=True):
    item: Id
    model: Model | None = None
    guests: Annotated[bool, Meta(description="Also list guests, under their orders' ids.")] = False


class RecommendParameters(RankingParameters, kw_only=True):
    user: Id | None = None
    items: Annotated[tuple[Id, ...], Meta(description="The cart.")] = field(default=(), name="item")
    buy_again: Annotated[bool, Meta(description="Allow what the user already has.")] = False


class PlaceParameters(Parameters, kw_only=True):
    name: Annotated[str, Meta(pattern=r"^[\w.-]{1,64}$", description="As under `[placements]`.")]
    user: Id | None = None
    items: Annotated[tuple[Id, ...], Meta(description="The product of the page, or the cart.")] = field(
        default=(), name="item"
    )


class SimilarParameters(RankingParameters, kw_only=True):
    item: Id


class PredictParameters(Parameters, kw_only=True):
    user: Id
    item: Id
    model: Model | None = None
    explain: Explain = False


class CartParameters(PageParameters, kw_only=True):
    items: Ids = field(name="item")
    model: Model | None = None


class ItemsParameters(Parameters, kw_only=True):
    items: Ids = field(name="item")


class SearchParameters(PageParameters, kw_only=True):
    q: Annotated[str, Meta(max_length=limits.MAX_ID_LENGTH, description="Part of an id or title.")] = ""


class UserParameters(Parameters, kw_only=True):
    user: Id


class HistoryParameters(PageParameters, kw_only=True):
    user: Id


class ParameterParser[P: Parameters]:
    """Reads a query string. A blank parameter is an absent one; an unknown one is an error."""

    def __init__(self, kind: type[P], max_n: int) -> None:
        self._kind = kind
        self._max_n = max_n
        self._repeats = {
            each.encode_name: get_origin(getattr(each.type, "__origin__", None)) is tuple
            for each in msgspec.structs.fields(kind)
            if each.name != IN_PATH
        }

    def parse(self, query: bytes, path: dict[str, str]) -> P:
        given = self._split(query)
        given.update(path)
        try:
            parameters = msgspec.convert(given, self._kind, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(_explained(error, given)) from None
        if isinstance(parameters, (PageParameters, ListParameters)) and parameters.n > self._max_n:
            if "n" in given:
                raise InputError(f"n must be at most {self._max_n}; page with offset, or raise http.max_n")
            parameters.n = self._max_n
        return parameters

    def _split(self, query: bytes) -> dict[str, str | list[str]]:
        if len(query) > MAX_QUERY_BYTES:
            raise InputError(f"the query is longer than {MAX_QUERY_BYTES:,} bytes")
        try:
            given = parse_qs(query.decode(), errors="strict")
        except UnicodeDecodeError:
            raise InputError("the query is not percent-encoded UTF-8") from None
        for name, values in given.items():
            if name not in self._repeats:
                known = ", ".join(self._repeats) or "none"
                raise InputError(f"unknown parameter {quoted(name)}; this path takes {known}")
            if not self._repeats[name] and len(set(values)) > 1:
                raise InputError(f"{name} is given more than once")
        return {name: values if self._repeats[name] else values[0] for name, values in given.items()}


def factors(boosts: tuple[str, ...]) -> dict[str, float]:
    return {name: float(factor) for name, _, factor in (boost.rpartition(":") for boost in boosts)}


def _explained(error: msgspec.ValidationError, given: dict[str, str | list[str]]) -> str:
    cause, _, place = str(error).partition(" - at `$.")
    name = place.rstrip("`").partition("[")[0]
    if not name:
        return cause.replace("Object missing required field", "missing parameter")
    if name.endswith("boost"):
        cause = "Expected NAME:FACTOR, such as shoes:1.5"
    value = given[name]
    shown = f"={quoted(value)}" if isinstance(value, str) else ""
    return f"{name}{shown}: {cause.replace(', got `str`', '').replace(' | null', '')}"
