"""What a function's signature and source say."""

import inspect
from collections.abc import Callable, Container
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
