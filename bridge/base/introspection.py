"""What a function's signature and source say."""

import functools
import inspect
from collections.abc import Callable, Container
from types import MethodType
from typing import Any


def get_fn_argsnames(fn: Callable[..., Any], exclude: Container[str] | None = None) -> list[str]:
    """The named parameters, a method's `self` among them."""
    spec = inspect.getfullargspec(fn)
    return [name for name in (*spec.args, *spec.kwonlyargs) if name not in (exclude or ())]


def get_fn_default_params(
    fn: Callable[..., Any], exclude: Container[str] | None = None
) -> dict[str, Any]:
    """The defaults of the parameters that can be given by position."""
    spec = inspect.getfullargspec(fn)
    defaults = spec.defaults or ()
    pairs = zip(spec.args[len(spec.args) - len(defaults) :], defaults, strict=True)
    return {name: value for name, value in pairs if name not in (exclude or ())}


def fn_ends_with_pass(fn: Callable[..., Any]) -> bool:
    return inspect.getsource(fn).splitlines()[-1].strip() == "pass"


def is_ours(definition: object) -> bool:
    """Whether a class or a function is defined in bridge."""
    return str(getattr(definition, "__module__", "")).startswith("bridge.")


def is_built_in(instance: object) -> bool:
    """Whether its class is one of bridge's own, and not a user's subclass."""
    return is_ours(type(instance))


def parameter_kinds(function: Any) -> tuple[Any, ...]:
    """For every batch: a method's signature is looked up only once."""
    if inspect.ismethod(function):
        return _kinds_of_method(function.__func__)
    return tuple(it.kind for it in inspect.signature(function).parameters.values())


@functools.lru_cache(maxsize=1024)
def _kinds_of_method(function: Any) -> tuple[Any, ...]:
    return tuple(it.kind for it in inspect.signature(MethodType(function, ...)).parameters.values())
