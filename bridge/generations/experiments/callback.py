"""What the `Callback` of 19.x and that of 20.x share."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Protocol

from bridge.base.introspection import is_ours
from bridge.base.state import Stateful
from bridge.callbacks.base import BaseCallback
from bridge.generations.experiments.view import ExperimentView, State


class Quirks(Protocol):
    """Those that both generations have."""

    @property
    def accumulation_shortfall(self) -> int: ...

    @property
    def first_epoch_can_be_bad(self) -> bool: ...


class ExperimentCallback(BaseCallback):
    _run_view: ClassVar[type[ExperimentView]]

    @staticmethod
    def _release_quirks() -> Quirks:
        raise NotImplementedError


def take_from_state(callback: object, state: State, names: Iterable[str]) -> None:
    """Let fields of the state, and so command-line arguments, replace a callback's own settings."""
    for name in names:
        if getattr(state, name, None) is not None:
            setattr(callback, name, getattr(state, name))


def accept_either_keyword(kind: type, *names: str) -> None:
    """Let a built-in class's methods with a parameter in `names` take `runner=` and `state=`.

    Catalyst renamed it in 20.06, and subclasses pass it to inherited methods by keyword.
    """
    bases = (base for base in reversed(kind.__mro__) if is_ours(base) and base is not Stateful)
    methods = {name: member for base in bases for name, member in vars(base).items()}
    for name, method in methods.items():
        if inspect.isfunction(method) and not hasattr(method, "takes_either_keyword"):
            parameters = _keywords_of(method)
            if own := next((keyword for keyword in names if keyword in parameters), None):
                setattr(kind, name, _taking_either(method, own, parameters == ["self", own]))


def _keywords_of(method: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(method).parameters.values()
    return [param.name for param in parameters if param.kind != param.POSITIONAL_ONLY]


def _taking_either(method: Callable[..., Any], own: str, is_event: bool) -> Callable[..., Any]:
    other = "state" if own == "runner" else "runner"

    def renaming(*args: Any, **kwargs: Any) -> Any:
        if other in kwargs:
            kwargs[own] = kwargs.pop(other)
        return method(*args, **kwargs)

    # Events run for every batch, so they get forms that do less.
    def of_an_event(self: object, runner: object = None, *, state: object = None) -> Any:
        return method(self, state if runner is None else runner)

    def idle(self: object, runner: object = None, *, state: object = None) -> None: ...

    is_idle = method.__qualname__.startswith("ICallback.")
    wrapper: Any = idle if is_idle else of_an_event if is_event else renaming
    wrapper.takes_either_keyword = True
    return functools.update_wrapper(wrapper, method)
