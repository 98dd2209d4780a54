"""The configuration: a TOML file, or a dict of the same shape."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, field

from streamcf.config.cluster import ClusterConfig
from streamcf.config.definitions import installed_definition
from streamcf.config.http import HttpConfig
from streamcf.config.kafka import KafkaConfig
from streamcf.config.mappings import MappingConfig
from streamcf.config.models import (
    BUILT_IN_MODELS,
    Amount,
    ModelConfig,
    blends,
    default_blend,
    implied_signal,
    with_built_in_activity,
)
from streamcf.config.placements import Arm, PlacementConfig
from streamcf.config.plugins import is_plugin, load_plugin
from streamcf.config.section import Duration, Section, seconds
from streamcf.errors import ConfigError
from streamcf.extras import require_extra

type ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | None


class Weights(Section, frozen=True):
    purchase: Amount = 1.0
    rating: Amount = 1.0
    cart: Amount = 0.5
    view: Amount = 0.25


class EventsConfig(Section, frozen=True):
    weights: Weights = Weights()
    rating_scale: tuple[float, float] | None = None
    max_user_items: Annotated[int, Meta(ge=1)] = 5_000
    retention: Duration | None = None
    erase_within: Duration = "24h"

    def __post_init__(self) -> None:
        seconds(self.erase_within, "erase_within")
        if self.retention is not None:
            seconds(self.retention, "retention")
        if self.rating_scale and not self.rating_scale[0] < self.rating_scale[1]:
            raise ValueError("`rating_scale` must be [lowest, highest]")


class CompactionConfig(Section, frozen=True):
    period: Duration = 1.0
    slow_period: Duration = "10m"
    memory_budget_mb: Amount = 384.0
    threads: Annotated[int, Meta(ge=0, le=1024)] = 0

    def __post_init__(self) -> None:
        seconds(self.period, "period")
        seconds(self.slow_period, "slow_period")


class Config(Section, frozen=True):
    models: dict[str, ModelConfig] = field(default_factory=dict)
    events: EventsConfig = EventsConfig()
    compaction: CompactionConfig = CompactionConfig()
    kafka: KafkaConfig = field(default_factory=KafkaConfig)
    mappings: dict[str, MappingConfig] = field(default_factory=dict)
    placements: dict[str, PlacementConfig] = field(default_factory=dict)
    http: HttpConfig = field(default_factory=HttpConfig)
    cluster: ClusterConfig = field(default_factory=ClusterConfig)

    def __post_init__(self) -> None:
        _check_names("models", self.models)
        _check_names("placements", self.placements)
        for name, placement in self.placements.items():
            _check_names(f"placements.{name}.arms", placement.arms)
            for arm in placement.resolved_arms().values():
                self._check_model(f"placements.{name}", arm)
        for name, model in self.active_models.items():
            if model.similarity == "learned" and self.cluster.role != "single":
                raise ValueError(
                    f'models.{name}: a {self.cluster.role} cannot use `similarity = "learned"`, whose '
                    "regressions are not divided among builders; use another similarity, or one process"
                )

    @property
    def active_models(self) -> dict[str, ModelConfig]:
        return self.models or BUILT_IN_MODELS

    def require_extras(self) -> None:
        """Refuse the models that this installation cannot build. Reading their lists needs no extra."""
        for name, model in self.models.items():
            if model.reads_text:
                require_extra("content", f"models.{name}: a model of content")

    def _check_model(self, path: str, arm: Arm) -> None:
        models, named = self.active_models, arm.arguments.get("model")
        if named is not None and named not in models:
            raise ValueError(f"{path}: there is no model {named!r}; there are {', '.join(models)}")
        if arm.query in ("bought_together", "buy_again") and (named or default_blend(models)) not in blends(
            models
        ):
            raise ValueError(f'{path}: `{arm.query}` needs a model with `score = "blend"`')


def _check_names(path: str, names: Iterable[str]) -> None:
    for name in names:
        if not re.fullmatch(r"[\w.-]{1,64}", name):
            raise ValueError(
                f"a name under `{path}` is up to 64 letters, digits, '_', '.' or '-', not {name!r}"
            )


def load_config(source: ConfigSource) -> dict[str, Any]:
    """The checked sections that a file or dict names. They replace those that a store remembers."""
    if source is None or isinstance(source, Mapping):
        sections = dict(source or {})
        config = parse_config(sections)
        config.require_extras()
        for name, model in config.models.items():
            for key in ("similarity", "score"):
                if is_plugin(getattr(model, key)):
                    load_plugin(getattr(model, key), f"models.{name}.{key}")
        return sections
    try:
        installed = None if os.path.isfile(source) else installed_definition(os.fspath(source))
        return load_config(tomllib.loads((installed or Path(source)).read_text("utf-8-sig")))
    except OSError as error:
        raise ConfigError(f"cannot read the configuration {os.fspath(source)}: {error.strerror}") from None
    except ValueError as error:
        raise ConfigError(f"{os.fspath(source)}: {error}") from None


def parse_config(sections: Mapping[str, Any]) -> Config:
    """The configuration that the sections describe; an error names the key at fault."""
    sections = _with_named_signal(sections)
    if isinstance(sections.get("models"), Mapping):
        sections = {**sections, "models": with_built_in_activity(sections["models"])}
    # msgspec leaves a dict's keys out of its error paths, so named sections are checked one by one.
    for group, kind in (
        ("models", ModelConfig),
        ("mappings", MappingConfig),
        ("placements", PlacementConfig),
    ):
        if isinstance(sections.get(group), Mapping):
            for name, section in sections[group].items():
                _convert(section, kind, f"{group}.{name}")
    config: Config = _convert(sections, Config, "")
    return config


def _with_named_signal(sections: Mapping[str, Any]) -> Mapping[str, Any]:
    """A model called "ratings" is of ratings, unless its keys say otherwise."""
    match sections:
        case {"models": {"ratings": Mapping() as model} as models}:
            if not implied_signal(*map(model.get, ("values", "similarity", "score"))):
                return {**sections, "models": {**models, "ratings": {"signal": "ratings", **model}}}
    return sections


def _convert(section: Any, kind: type, path: str) -> Any:
    try:
        return msgspec.convert(section, kind)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$")
        where = (path + place.rstrip("`")).strip(".") or "the configuration"
        raise ConfigError(
            f"{where}: {cause.replace('Object contains unknown field', 'unknown key')}"
        ) from None
