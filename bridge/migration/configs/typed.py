"""Whether LightningCLI, which converts values by their types, can be left to make a call."""

import inspect
import types
import typing
from collections import abc
from typing import Any

import yaml

from bridge.base.introspection import is_ours
from bridge.config.calling import parameters_of
from bridge.config.yaml_reading import parse_yaml
from bridge.errors import BridgeError
from bridge.migration.observing.calls import Made

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_FOR_TYPE_CHECKERS = {name: vars(abc)[name] for name in ("Callable", "Iterable", "Sequence")}
_LISTS = (list, tuple, abc.Sequence, abc.Iterable)


def suits_lightning_cli(made: Made | None, kind: Any, passed: str = "") -> bool:
    """Whether it would make the very same call. The module itself passes the argument `passed`."""
    if made is None or made.args or is_ours(made.factory):
        return False
    if not (inspect.isclass(made.factory) and issubclass(made.factory, kind)):
        return False
    known = parameters_of(made.factory)
    try:
        # torch imports some names for type checkers alone.
        hints = typing.get_type_hints(made.factory.__init__, localns=_FOR_TYPE_CHECKERS)
    except Exception:  # an annotation is the user's code, and may fail in any way
        return False
    values = {name: value for name, value in made.kwargs.items() if name != passed}
    if not made.factory.__module__.startswith("torch."):  # it passes and saves the defaults too
        if any(one.kind in _VARIADIC for one in known.values()):
            return False
        defaults = {
            name: one.default for name, one in known.items() if one.default is not one.empty
        }
        values = {name: value for name, value in defaults.items() if value is not None} | values
    return all(
        name in known and _fits(value, hints.get(name, _kind_of(known[name].default)))
        for name, value in values.items()
    )


def _kind_of(default: Any) -> Any:
    return type(default) if isinstance(default, int | float | tuple) else Any


def _fits(value: Any, hint: Any) -> bool:
    origin, inner = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return stays_as_it_is(value) and any(_fits(value, one) for one in inner)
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
