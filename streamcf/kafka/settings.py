"""Which topics are read, from where and through which mapping: the configuration under a command's flags."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from streamcf.config import Config
from streamcf.config.kafka import KafkaConfig
from streamcf.errors import ConfigError
from streamcf.events.parse import Mapper
from streamcf.mappings.mapper import compile_mapping, is_native


class Flags(NamedTuple):
    brokers: str | Sequence[str] | None = None
    topics: Sequence[str] = ()
    dead_letter_topic: str | None = None
    group: str | None = None

    def topics_of(self, config: Config) -> list[str]:
        """The topics given here; without any, those of `[kafka]` and of every mapping."""
        mapped = [topic for mapping in config.mappings.values() for topic in mapping.topics]
        return list(dict.fromkeys(self.topics or [*config.kafka.topics, *mapped]))

    def name_kafka(self, config: Config) -> bool:
        """Whether anything asks for Kafka to be used."""
        return bool(self.brokers or self.dead_letter_topic or config.kafka.brokers or self.topics_of(config))

    def over(self, config: Config) -> KafkaConfig:
        """The section with whatever is given here in place of its own values."""
        given = self._replace(topics=self.topics_of(config))._asdict()
        section = msgspec.to_builtins(config.kafka) | {key: value for key, value in given.items() if value}
        if self.group is not None:
            section["group"] = self.group
        try:
            kafka = msgspec.convert(section, KafkaConfig)
        except msgspec.ValidationError as error:
            raise ConfigError(str(error)) from None
        if not kafka.brokers:
            raise ConfigError(
                "no Kafka broker is named: pass --brokers HOST:PORT, or set `brokers` under [kafka]"
            )
        if not kafka.topics:
            raise ConfigError("no Kafka topic is named: pass --topic NAME, or set `topics` under [kafka]")
        return kafka


def mappers_of(config: Config, topics: Sequence[str]) -> dict[str, Mapper]:
    """The mapping of each topic that has one."""
    mappers: dict[str, Mapper] = {}
    for name, mapping in config.mappings.items():
        if twice := mappers.keys() & mapping.topics:
            raise ConfigError(f"mappings.{name}: the topic {min(twice)!r} already has a mapping")
        mappers |= dict.fromkeys(mapping.topics, compile_mapping(mapping))
    if len(config.mappings) == 1 and mappers.keys().isdisjoint(topics):
        # A ready-made definition under `--topic`: the shop's topics have other names than the file's.
        mapper = _unless_native(compile_mapping(*config.mappings.values()))
        return {topic: mapper for topic in topics if topic not in config.kafka.topics}
    return mappers


def destination_of_posts(
    config: Config, brokers: str | None, topic: str | Sequence[str] | None
) -> KafkaConfig | None:
    """Kafka's settings, with the topic for posted events first; None if they go to the store's writer.

    `topic` is the topic or topics that the command was given. A topic that is read through a mapping holds
    the shop's own messages, and its other readers would not expect native events there.
    """
    topics = [topic] if isinstance(topic, str) else topic or []
    if not (brokers or topics or (config.kafka.brokers and config.kafka.topics)):
        return None
    kafka = Flags(brokers, topics).over(config)
    return None if kafka.topics[0] in mappers_of(config, kafka.topics) else kafka


def _unless_native(mapper: Mapper) -> Mapper:
    return lambda message: [message] if is_native(message) else mapper(message)
