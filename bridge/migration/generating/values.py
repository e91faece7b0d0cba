"""The values that generated code is given: constants, calls, real objects and source text."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from bridge.migration.rendering import literal

_Value = TypeVar("_Value", int, float, str)


@dataclass
class Call:
    """What the new project calls by its dotted path, or with `is_partial` hands on uncalled."""

    path: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    args: tuple[Any, ...] = ()
    is_partial: bool = False
    passed_on: dict[str, Any] = field(default_factory=dict)
    """Keywords for its `**kwargs`, which LightningCLI wants apart from the others."""


def written_as(source: str, value: _Value) -> _Value:
    """A setting for a recipe that `as_source` gives back as the expression that it came from."""
    kind = type(type(value).__name__, (type(value),), {"source": source})
    return cast(_Value, kind(value))


def as_source(value: Any, source_of: Callable[[Any], str]) -> str:
    """A Python expression. `source_of` writes each real object, and the name for a `Call`."""

    def write(item: Any) -> str:
        return as_source(item, source_of)

    if isinstance(value, int | float | str) and hasattr(value, "source"):
        return str(value.source)
    if isinstance(value, Call):
        given = value.kwargs | value.passed_on
        keywords = (f"{name}={write(item)}" for name, item in given.items())
        parts = [source_of(value), *map(write, value.args), *keywords]
        head = "functools.partial" if value.is_partial else parts.pop(0)
        return f"{head}({', '.join(parts)})"
    if type(value) is dict:
        return "{" + ", ".join(f"{write(key)}: {write(item)}" for key, item in value.items()) + "}"
    if type(value) in (list, tuple):
        return f"[{', '.join(map(write, value))}]"
    return literal(value) if is_plain(value) else source_of(value)


def is_plain(value: Any) -> bool:
    """Whether YAML can hold it."""
    if isinstance(value, Mapping):
        return all(map(is_plain, (*value, *value.values())))
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    return isinstance(value, str | int | float | None)
