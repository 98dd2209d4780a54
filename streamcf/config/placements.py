"""`[placements.NAME]`: a query and its rules under a name, or an experiment between several."""

import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from streamcf.config.section import Section
from streamcf.limits import MAX_RESULTS

ONLY_ARM = "default"  # the name under which a placement without `arms` answers

Id = str | int
Factor = Annotated[float, Meta(ge=1e-6, le=1e6)]
QueryName = Literal[
    "recommend", "similar", "bought_together", "buy_again", "rank", "recently_viewed", "bestsellers"
]

_RANKED = ("recommend", "similar", "bought_together", "buy_again")
_ONLY_FOR = {
    "n": (*_RANKED, "recently_viewed", "bestsellers"),
    "model": (*_RANKED, "rank"),
    "explain": (*_RANKED, "rank"),
    "diversity": _RANKED,
    "buy_again": ("recommend",),
    "days": ("bestsellers",),
}


class QuerySettings(Section, frozen=True):
    query: QueryName | None = None
    n: Annotated[int, Meta(ge=1, le=MAX_RESULTS)] | None = None
    model: str | None = None
    explain: bool | None = None
    diversity: Annotated[float, Meta(ge=0, le=1)] | None = None
    buy_again: bool | None = None
    days: Annotated[float, Meta(ge=1 / 24, le=3_660)] | None = None
    categories: list[Id] | Id | None = None
    where: dict[str, Any] | None = None
    exclude: list[Id] | None = None
    min_price: float | None = None
    max_price: float | None = None
    boosts: dict[str, Factor] | None = None
    category_boosts: dict[str, Factor] | None = None
    pins: dict[Id, Id] | None = None
    fields: list[str] | None = None

    def given(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in QuerySettings.__struct_fields__}
        return {name: value for name, value in values.items() if value is not None}


class ArmConfig(QuerySettings, frozen=True):
    share: Annotated[float, Meta(ge=0, le=1e6)] | None = None


class Arm(msgspec.Struct, frozen=True):
    query: str
    arguments: dict[str, Any]  # for the method of that name
    share: float  # of the users; a placement's shares add up to 1


class PlacementConfig(QuerySettings, frozen=True):
    arms: dict[str, ArmConfig] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.resolved_arms()

    def resolved_arms(self) -> dict[str, Arm]:
        """The arms by name, each with the placement's own settings where it gives none."""
        arms = self.arms or {ONLY_ARM: ArmConfig()}
        shares = _shares({name: arm.share for name, arm in arms.items()})
        return {name: self._resolved(name, arms[name], shares[name]) for name in sorted(arms)}

    def _resolved(self, name: str, arm: ArmConfig, share: float) -> Arm:
        query, where = arm.query or self.query, f" in the arm {name!r}" if self.arms else ""
        if query is None:
            raise ValueError(f"`query` is missing{where}")
        for key in (arm if self.arms else self).given():
            if query not in _ONLY_FOR.get(key, (query,)):
                raise ValueError(f"`{key}` has no meaning for the query `{query}`{where}")
        arguments = {
            key: value
            for key, value in (self.given() | arm.given()).items()
            if key != "query" and query in _ONLY_FOR.get(key, (query,))
        }
        if pins := arguments.get("pins"):
            if not all(re.fullmatch(r"[1-9][0-9]{0,8}", str(place)) for place in pins):
                raise ValueError(f"the keys of `pins` must be places from 1{where}")
            arguments["pins"] = {int(place): item for place, item in pins.items()}
        return Arm(query, arguments, share)


def _shares(given: dict[str, float | None]) -> dict[str, float]:
    """Shares are weights if every arm has one. Otherwise the arms without one divide what is left of 1."""
    stated = sum(sorted(share or 0 for share in given.values()))
    unstated = sum(share is None for share in given.values())
    if unstated and stated >= 1:
        raise ValueError("give every arm a `share`, or keep the sum of those given below 1")
    if not unstated and not stated:
        raise ValueError("some arm must have a `share` above 0")
    total = 1 if unstated else stated
    return {
        name: (1 - stated) / unstated if share is None else share / total for name, share in given.items()
    }
