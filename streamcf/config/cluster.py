"""The `[cluster]` section."""

from typing import Annotated, Literal

from msgspec import Meta

from streamcf.config.kafka import check_topic
from streamcf.config.section import Duration, Section, seconds
from streamcf.errors import InputError


class ClusterConfig(Section, frozen=True):
    role: Literal["single", "builder", "replica"] = "single"
    model_topic: str = "streamcf-model"  # also the name of the builders' consumer group
    shares: Annotated[int, Meta(ge=1, le=4096)] = 24  # the shards, which are the model topic's partitions
    session_timeout: Duration = "15s"
    republish_period: Duration = "10s"

    def __post_init__(self) -> None:
        check_topic(self.model_topic)
        seconds(self.republish_period, "republish_period")
        if not 1 <= seconds(self.session_timeout, "session_timeout") <= 300:
            raise ValueError(
                f"`session_timeout` must be between 1 and 300 seconds, not {self.session_timeout!r}"
            )

    def refuse_direct_events(self) -> None:
        """An event that only one member of a cluster has would set it apart from the others for good."""
        if self.role != "single":
            raise InputError(
                f"this store is a {self.role}'s, which takes events from Kafka only; "
                "send them to an event topic, as `streamcf produce` does, so that they reach every member"
            )
