"""Which formula each built-in metric function computes, for the callbacks' descriptions."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from bridge.descriptions.metrics import Formula

_Function = TypeVar("_Function", bound=Callable[..., Any])
_KNOWN: dict[Callable[..., Any], Formula] = {}


def computes(name: str, **fixed: Any) -> Callable[[_Function], _Function]:
    """Decorator: the function's formula, and those of its settings that are not parameters."""

    def register(function: _Function) -> _Function:
        _KNOWN[function] = Formula(name, fixed)
        return function

    return register


def formula_of(function: Any, /, **arguments: Any) -> Formula:
    """What `function` computes when it is called with these keyword arguments."""
    if isinstance(function, partial) and not function.args:
        return formula_of(function.func, **function.keywords | arguments)
    if not inspect.isfunction(function) or function not in _KNOWN:
        return Formula("function", arguments, function)
    known = _KNOWN[function]
    defaults = {
        name: parameter.default
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.default is not parameter.empty
    }
    settings = {**known.settings, **defaults, **arguments}
    if "activation" in settings:
        settings["activation"] = activation_name(settings["activation"])
    if settings.get("topk") is not None:
        settings["topk"] = tuple(settings["topk"])
    if settings.pop("classes", None) is not None:
        settings["by_channel"] = True
    return Formula(known.name, settings, function=partial(function, **arguments))


def activation_name(activation: str | None) -> str | None:
    """None for each spelling of no activation."""
    return None if activation is None or activation.lower() in ("none", "identity") else activation
