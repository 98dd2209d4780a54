"""What a store records of its part in a cluster."""

from typing import Any

from msgspec import Struct, field


class Holding(Struct, frozen=True, array_like=True):
    """The shards of the items whose lists a member of a cluster computes."""

    shards: int = 0  # how many there are
    owned: tuple[int, ...] = ()


class Received(Struct, frozen=True, array_like=True):
    """What a replica has of one shard; see `cluster.messages`."""

    whole: bool = False  # whether an owner has sent every list
    covered: int = 0
    exact: bool = False
    settled: bool = False


class Membership(Struct, omit_defaults=True):
    """A store's part in a cluster, as of its stored lists."""

    origin: str = ""  # see `cluster.origin`
    holding: Holding | None = None  # None outside a cluster, where it is everything
    source: list[str] = field(default_factory=list)  # names the model topic that a replica's lists are from
    positions: dict[str, Any] = field(default_factory=dict)  # in that topic
    received: dict[int, Received] = field(default_factory=dict, name="shards")  # format 1 had another shape
    extras: dict[str, dict[str, Any]] = field(default_factory=dict)  # by model, those that builders fitted
