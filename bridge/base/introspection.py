"""Reads functions' signatures and source, and tells bridge's definitions from users'."""

import functools
import inspect
from collections.abc import Callable, Container
from types import MethodType
from typing import Any


def get_fn_argsnames(fn: Callable[..., Any], exclude: Container[str] | None = None) -> list[str]:
    """Return the named parameters, a method's `self` among them."""
    spec = inspect.getfullargspec(fn)
    return [name for name in (*spec.args, *spec.kwonlyargs) if name not in (exclude or ())]


def get_fn_default_params(
    fn: Callable[..., Any], exclude: Container[str] | None = None
) -> dict[str, Any]:
    """Return the defaults of the parameters that can be given by position."""
    spec = inspect.getfullargspec(fn)
    defaults = spec.defaults or ()
    pairs = zip(spec.args[len(spec.args) - len(defaults) :], defaults, strict=True)
    return {name: value for name, value in pairs if name not in (exclude or ())}


def fn_ends_with_pass(fn: Callable[..., Any]) -> bool:
    """Or is `...` alone, as the idle events of the built-in callbacks are."""
    last = inspect.getsource(fn).splitlines()[-1].strip()
    return last == "pass" or last.endswith(": ...")


def is_ours(definition: object) -> bool:
    """Whether a class or a function is defined in bridge."""
    return str(getattr(definition, "__module__", "")).startswith("bridge.")


def is_built_in(instance: object) -> bool:
    """Whether its class is one of bridge's own, and not a user's subclass."""
    return is_ours(type(instance))


def parameter_kinds(function: Any) -> tuple[Any, ...]:
    """Return the kinds of a function's parameters. Cached for methods, since every batch asks."""
    if inspect.ismethod(function):
        return _kinds_of_method(function.__func__)
    return tuple(parameter.kind for parameter in inspect.signature(function).parameters.values())


@functools.lru_cache(maxsize=1024)
def _kinds_of_method(function: Any) -> tuple[Any, ...]:
    return tuple(
        parameter.kind
        for parameter in inspect.signature(MethodType(function, ...)).parameters.values()
    )
