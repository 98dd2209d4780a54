"""The `[mappings.NAME]` sections: how a shop's own JSON messages become events."""

from string import Formatter
from typing import Annotated, Any, Literal

from msgspec import Meta, defstruct, field

from streamcf.config.section import Section
from streamcf.events import kinds, schema

Scalar = str | bool | int | float


class Check(Section, frozen=True):
    """A condition that is more than a value. All that it gives must hold."""

    above: float | None = None
    exists: bool | None = None  # whether the key is there, even with a null or an empty list
    null: bool | None = None  # whether the key is there with a null


# By path: true if it must be present, false if absent, else a check or the values that it may have.
Conditions = dict[str, Scalar | list[Scalar] | Check]


class SourceCase(Section, frozen=True):
    """A source that gives its value only under conditions, or cut into a list."""

    value: Scalar
    when: Conditions = field(default_factory=dict)
    split: str = ""


# A path, a template such as "guest:{id}", a constant or a case; of a list, the first that gives a value.
Source = Scalar | SourceCase | list[Scalar | SourceCase]

ID_FIELDS = tuple(each.name for each in schema.FIELDS if each.type is schema.ID and each.name != "id")
LINE, POSITION = "line", "position"  # what a path calls an entry of `each`, and its place from 1

# A rule has a key for each field of an event, which says where that field comes from.
_FieldSources: Any = defstruct(
    "_FieldSources",
    [(name, (dict[str, Source] if name == "attributes" else Source) | None, None) for name in schema.NAMES],
    bases=(Section,),
    frozen=True,
    kw_only=True,
)


class EventRule(_FieldSources, frozen=True):  # type: ignore[misc, call-arg]
    type: str
    when: Conditions = field(default_factory=dict)
    unless: Conditions = field(default_factory=dict)
    each: str = ""
    cancelled: Conditions = field(default_factory=dict)
    pending: Conditions = field(default_factory=dict)
    spare_lines: Annotated[int, Meta(ge=0, le=1000)] = 0

    def __post_init__(self) -> None:
        if self.type not in kinds.NAMES:
            raise ValueError(f"`type` must be one of {', '.join(kinds.NAMES)}, not {self.type!r}")
        for key in schema.required_names(kinds.NUMBERS[self.type]):
            if getattr(self, key) is None:
                raise ValueError(f"a rule of type {self.type!r} needs `{key}`")
        for key in schema.NAMES:
            self._check_paths(key)
        if self.id is None and (self.version is not None or self.cancelled):
            raise ValueError("`version` and `cancelled` need `id`, which ties the versions together")
        if self.version is not None and self.time is None:
            raise ValueError("`version` needs `time`")
        if self.pending and self.version is None:
            raise ValueError("`pending` needs `version`")
        if self.spare_lines and f"{{{POSITION}}}" not in str(self.id):
            raise ValueError(f"`spare_lines` needs an `id` that holds {{{POSITION}}}")

    def _check_paths(self, key: str) -> None:
        given = getattr(self, key)
        sources = given.values() if isinstance(given, dict) else [given]
        for alternative in [each for source in sources for each in listed(source)]:
            source = alternative.value if isinstance(alternative, SourceCase) else alternative
            if isinstance(source, str):
                try:
                    paths = [path for _, path, _, _ in Formatter().parse(source) if path is not None]
                except ValueError:
                    raise ValueError(f"`{key}` has unmatched braces: {source!r}") from None
                if not all(paths or [source]):
                    raise ValueError(f"`{key}` has an empty path: {source!r}")


class MappingConfig(Section, frozen=True):
    events: Annotated[list[EventRule], Meta(min_length=1)]
    topics: list[str] = field(default_factory=list)
    unwrap: list[str] = field(default_factory=list)
    missing_ids: list[str | int] = field(default_factory=list)
    others: Literal["reject", "ignore"] = "reject"


def listed(value: Any) -> list[Any]:
    """A list as it is, None as an empty one, and anything else as a list of one."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]
