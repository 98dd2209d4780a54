"""Picking values out of decoded JSON: paths, templates and conditions."""

from collections.abc import Callable, Collection, Mapping
from string import Formatter
from typing import Any

from streamcf.config.mappings import Check, Conditions, Scalar, Source, SourceCase, listed
from streamcf.events import fields

Getter = Callable[[Mapping[str, Any]], Any]
Test = Callable[[Mapping[str, Any]], bool]


def compile_path(path: str) -> Getter:
    """The value at "a.b", or None. A number indexes a list; any other step gathers from all its entries."""
    steps = path.split(".")

    def get(message: Mapping[str, Any]) -> Any:
        value: Any = message
        for step in steps:
            value = value.get(step) if isinstance(value, dict) else _step_into(value, step)
        return None if value == "" else value

    return get


def _step_into(entries: Any, step: str) -> Any:
    if not isinstance(entries, list):
        return None
    if step.isdecimal():
        return entries[int(step)] if int(step) < len(entries) else None
    gathered = []
    for entry in entries:
        value = entry.get(step) if isinstance(entry, dict) else None
        if value is not None:
            gathered += value if isinstance(value, list) else [value]
    return gathered


def compile_source(source: Source, missing: Collection[str] = ()) -> Getter:
    """The first alternative that gives a value, where those spelled as in `missing` are none."""
    alternatives = [_compile_alternative(each) for each in listed(source)]

    def get(message: Mapping[str, Any]) -> Any:
        for alternative in alternatives:
            value = alternative(message)
            if value is not None and not (missing and str(value) in missing):
                return value
        return None

    return get


def compile_gathering(source: Source) -> Getter:
    """A list of what all the alternatives give."""
    alternatives = [_compile_alternative(each) for each in listed(source)]
    return lambda message: [value for get in alternatives for value in listed(get(message))]


def compile_table(sources: Mapping[str, Source]) -> Getter:
    getters = {name: compile_source(source) for name, source in sources.items()}
    return lambda message: {name: get(message) for name, get in getters.items()}


def _compile_case(case: SourceCase) -> Getter:
    tests = compile_conditions(case.when)
    get = _compile_alternative(case.value)

    def choose(message: Mapping[str, Any]) -> Any:
        value = get(message) if all(holds(message) for holds in tests) else None
        if case.split and isinstance(value, str):
            return [part.strip() for part in value.split(case.split)]
        return value

    return choose


def _compile_alternative(source: Scalar | SourceCase) -> Getter:
    if isinstance(source, SourceCase):
        return _compile_case(source)
    if not isinstance(source, str):
        return lambda message: source
    if "{" not in source:
        return compile_path(source)
    parts = [(text, path, compile_path(path or "")) for text, path, _, _ in Formatter().parse(source)]

    def fill(message: Mapping[str, Any]) -> str | None:
        filled = ""
        for text, path, get in parts:
            filled += text
            if path:
                value = get(message)
                if value is None:
                    return None
                try:
                    filled += fields.read_id(value)
                except ValueError as error:
                    raise ValueError(f"{path} {error}") from None
        return filled

    return fill


def compile_conditions(conditions: Conditions) -> list[Test]:
    """A condition on a list holds if it does for any entry."""
    return [_compile_condition(path, wanted) for path, wanted in conditions.items()]


def _compile_condition(path: str, wanted: Scalar | list[Scalar] | Check) -> Test:
    if isinstance(wanted, Check):
        return _compile_check(path, wanted)
    get = compile_path(path)
    if isinstance(wanted, bool):
        return lambda message: _present(get(message)) == wanted
    choices = {str(choice).casefold() for choice in listed(wanted)}
    return lambda message: any(str(value).casefold() in choices for value in listed(get(message)))


def _compile_check(path: str, check: Check) -> Test:
    parent, _, key = path.rpartition(".")
    get_holders: Getter = compile_path(parent) if parent else lambda message: message

    def holds(message: Mapping[str, Any]) -> bool:
        values = [
            each[key] for each in listed(get_holders(message)) if isinstance(each, dict) and key in each
        ]
        if check.exists not in (None, bool(values)) or check.null not in (None, None in values):
            return False
        return check.above is None or any(_number(path, value) > check.above for value in values)

    return holds


def _number(path: str, value: Any) -> float:
    try:
        return fields.read_number(value)
    except ValueError as error:
        raise ValueError(f"{path} {error}") from None


def _present(value: Any) -> bool:
    return value is not None and value is not False and value != []
