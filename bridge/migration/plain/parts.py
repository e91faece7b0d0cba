"""Something that a config builds, and how it is written in YAML."""

import inspect
import itertools
import types
import typing
from collections import abc
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml

from bridge.base.introspection import is_ours
from bridge.config.calling import check_arguments, parameters_of
from bridge.config.reading import parse_yaml
from bridge.errors import BridgeError
from bridge.migration.draft import NotPlainError
from bridge.migration.paths import import_path
from bridge.releases import Release

_counter = itertools.count()
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_FOR_TYPE_CHECKERS = {name: vars(abc)[name] for name in ("Callable", "Iterable", "Sequence")}
_LISTS = (list, tuple, abc.Sequence, abc.Iterable)


@dataclass(eq=False)
class Part:
    factory: Any
    path: str
    arguments: dict[str, Any] = field(default_factory=dict)
    positional: list[Any] = field(default_factory=list)
    is_partial: bool = False
    position: int = field(default_factory=lambda: next(_counter))
    """Parts are built in this order, which decides the random numbers that each one draws."""

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    def is_a(self, kind: Any) -> bool:
        return inspect.isclass(self.factory) and issubclass(self.factory, kind)

    def value_of(self, name: str, unknown: Any = None) -> Any:
        """An argument, or else its default."""
        known = parameters_of(self.factory)
        if name in self.arguments or name in known:
            return self.arguments[name] if name in self.arguments else known[name].default
        return unknown if any(it.kind is it.VAR_KEYWORD for it in known.values()) else None

    def check(self, *before: Any) -> None:
        check_arguments(self.factory, self.name, (*before, *self.positional), self.arguments)

    def build(self) -> Any:
        return build(self)


def make_part(factory: Any, written: str, arguments: Mapping[str, Any], release: Release) -> Part:
    if (path := import_path(factory, release, written)) is None:
        raise NotPlainError(
            f"`{written}` exists only as a name in a registry",
            "Define it at the top level of a module.",
        )
    if hasattr(factory, "get_from_params"):
        factory, path = factory.get_from_params, f"{path}.get_from_params"
    given = dict(arguments)
    if path.startswith("torch.optim.lr_scheduler"):
        given.pop("verbose", None)
    return Part(factory, path, given)


def parts_in(node: Any) -> Iterator[Part]:
    """In the order in which the new project builds them."""
    if isinstance(node, Part):
        yield from parts_in([node.positional, node.arguments])
        yield node
    elif isinstance(node, Mapping | list | tuple):
        for item in node.values() if isinstance(node, Mapping) else node:
            yield from parts_in(item)


def build(node: Any) -> Any:
    from bridge.migration.templates import building

    return building.build(describe(node))


def describe(node: Any) -> Any:
    """The YAML of a value. `args` and `partial` are for the new project's own `build`."""
    if isinstance(node, Part):
        more = {
            "partial": node.is_partial,
            "args": describe(node.positional),
            "init_args": describe(node.arguments),
        }
        return {"class_path": node.path, **{key: it for key, it in more.items() if it}}
    if isinstance(node, Mapping):
        return {key: describe(item) for key, item in node.items()}
    return [describe(item) for item in node] if isinstance(node, list | tuple) else node


def suits_lightning_cli(part: Part, kind: Any) -> bool:
    """Whether LightningCLI would make the very same call. It converts values by their types."""
    if not part.is_a(kind) or part.positional or part.is_partial or is_ours(part.factory):
        return False
    known = parameters_of(part.factory)
    try:
        # torch imports some names for type checkers alone.
        hints = typing.get_type_hints(part.factory.__init__, localns=_FOR_TYPE_CHECKERS)
    except Exception:  # an annotation is the user's code, and may fail in any way
        return False
    values = dict(part.arguments)
    if not part.path.startswith("torch."):  # it passes and saves the defaults too
        if any(it.kind in _VARIADIC for it in known.values()):
            return False
        defaults = {name: it.default for name, it in known.items() if it.default is not it.empty}
        values = {name: it for name, it in defaults.items() if it is not None} | values
    return all(
        name in known and _fits(value, hints.get(name, _kind_of(known[name].default)))
        for name, value in values.items()
    )


def _kind_of(default: Any) -> Any:
    return type(default) if isinstance(default, int | float | tuple) else Any


def _fits(value: Any, hint: Any) -> bool:
    origin, inner = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return stays_as_it_is(value) and any(_fits(value, it) for it in inner)
    if origin is typing.Literal:
        return value in inner
    if origin in _LISTS and isinstance(value, list | tuple):
        is_fixed = origin is tuple and inner and inner[-1] is not Ellipsis
        kinds = inner if is_fixed else [inner[0] if inner else Any] * len(value)
        return len(kinds) == len(value) and all(map(_fits, value, kinds))
    if origin is Any:
        return stays_as_it_is(value)
    return (type(value) is origin and origin in (bool, int, float, str, type(None))) or (
        origin is float and type(value) is int
    )


def stays_as_it_is(value: Any) -> bool:
    """LightningCLI reads a string of no declared type as YAML once more."""
    if isinstance(value, list | tuple):
        return all(map(stays_as_it_is, value))
    if not isinstance(value, str):
        return value is None or type(value) in (bool, int, float)
    try:
        return parse_yaml(value, "")[0] == value == yaml.safe_load(value)
    except (BridgeError, yaml.YAMLError):
        return False
