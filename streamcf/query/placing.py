"""Which arm of a placement answers a user, and with what call."""

from collections.abc import Mapping
from typing import Any

from xxhash import xxh3_64_intdigest

from streamcf.config.placements import Arm
from streamcf.errors import InputError

_TAKE_USER = ("recommend", "rank", "buy_again", "recently_viewed")
_TAKE_ITEMS = ("recommend", "rank", "bought_together")


def arm_for(placement: str, arms: Mapping[str, Arm], user: str) -> str:
    """It rests on the names, the shares and the user's id alone, so it is the same in every process.

    Each placement draws on its own, so that one experiment does not lean on another.
    """
    draw = (xxh3_64_intdigest(f"{placement}:{user}".encode()) >> 11) / 2**53
    served = [name for name, arm in arms.items() if arm.share]
    for name in served[:-1]:
        draw -= arms[name].share
        if draw < 0:
            return name
    return served[-1]


def arguments_for(placement: str, arm: Arm, user: str, items: list[str]) -> dict[str, Any] | None:
    """The arguments of the arm's query; None if it has nothing for a visitor without an id."""
    arguments = dict(arm.arguments)
    if arm.query == "similar":
        if len(items) != 1:
            raise InputError(f"the placement {placement!r} needs exactly one item, not {len(items)}")
        arguments["item"] = items[0]
    elif arm.query in _TAKE_ITEMS:
        if not items and arm.query != "recommend":
            raise InputError(f"the placement {placement!r} needs an item")
        arguments["items"] = items
    elif items:  # the product of the page, or the cart
        arguments["exclude"] = [*arguments.get("exclude", ()), *items]
    if arm.query in _TAKE_USER:
        if not user and arm.query not in _TAKE_ITEMS:
            return None
        arguments["user"] = user or None
    return arguments
