"""Calls what a config names, and tells the config's mistakes from errors in the called code."""

import inspect
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bridge.base.introspection import is_ours
from bridge.config.values import is_garbled, misspelt_number
from bridge.errors import BridgeError, ConfigError, suggest
from bridge.libraries.albumentations_arguments import DroppedArgumentError
from bridge.notices import notify
from bridge.settings import run_settings


class ComponentError(ConfigError):
    """A component that a config names or calls wrongly. A caller with the file adds the line."""

    def __init__(
        self,
        problem: str,
        *,
        fix: str | None = None,
        component: str | None = None,
        argument: str | None = None,
    ) -> None:
        super().__init__(problem, fix=fix)
        self.component = component
        self.argument = argument


def parameters_of(factory: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(factory).parameters
    except (ValueError, TypeError):
        return {}


def call(factory: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call a factory. Arguments that do not fit its signature are the config's mistake."""
    if "verbose" in kwargs and has_lost_verbose(factory):
        notify(f"{name} has no `verbose` in today's PyTorch; it only printed, and is left out")
        kwargs = {key: value for key, value in kwargs.items() if key != "verbose"}
    try:
        if run_settings.make_call is not None:
            return run_settings.make_call(factory, args, kwargs)
        return factory(*args, **kwargs)
    except DroppedArgumentError as error:
        if error.argument not in kwargs:
            raise
        raise ComponentError(
            error.problem, fix=error.fix, component=name, argument=error.argument
        ) from None
    except BridgeError:
        raise
    except (TypeError, ValueError) as error:
        if isinstance(error, TypeError):
            check_arguments(factory, name, args, kwargs)
        _blame_values(factory, name, kwargs, error)
        raise


def _blame_values(factory: Any, name: str, kwargs: Mapping[str, Any], error: Exception) -> None:
    """Raise a config error if the cause is a template, `0,001`, `8.0` or a value torch rejects."""
    for key, value in kwargs.items():
        if is_garbled(value) and (fault := misspelt_number(key, value)):
            problem = f"{fault.problem}, and {name} failed: {error}"
            raise ComponentError(problem, fix=fault.fix, component=name, argument=key) from error
    is_stock = is_ours(factory) or str(getattr(factory, "__module__", "")).startswith("torch.")
    for key, parameter in parameters_of(factory).items() if is_stock else ():
        value = kwargs.get(key)
        wants_whole = isinstance(error, TypeError) and parameter.annotation in (int, "int")
        if wants_whole and isinstance(value, float | str):
            problem = f"`{key}` must be a whole number, not {value!r}, and {name} failed"
            fix = "write its digits, without a point, an exponent or quotes"
            raise ComponentError(problem, fix=fix, component=name, argument=key) from error
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][1:]
    modules = [
        getattr(factory, "__module__", ""),
        *(frame.f_globals.get("__name__") for frame in frames),
    ]
    if isinstance(error, ValueError) and all(
        str(module).startswith(("torch.", "bridge.libraries.")) for module in modules
    ):
        fix = f"correct the arguments of {name}"
        raise ComponentError(f"{name}: {error}", fix=fix, component=name) from error


def has_lost_verbose(factory: Any) -> bool:
    is_torch_scheduler = getattr(factory, "__module__", None) == "torch.optim.lr_scheduler"
    return is_torch_scheduler and "verbose" not in parameters_of(factory)


def check_arguments(
    function: Callable[..., Any], name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> None:
    try:
        signature = inspect.signature(function)
    except (ValueError, TypeError):
        return
    known = signature.parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values()):
        for argument in kwargs:
            if argument not in known:
                problem = f"{name} has no argument `{argument}`"
                fix = suggest(argument, known)
                raise ComponentError(problem, fix=fix, component=name, argument=argument) from None
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise ComponentError(f"{name}: {error}", component=name) from None
