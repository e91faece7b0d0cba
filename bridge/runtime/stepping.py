"""Sends every `optimizer.step()` through Lightning, whoever calls it."""

import functools
from collections.abc import Callable, Mapping
from types import MethodType
from typing import Any

from lightning.fabric.utilities.types import Optimizable
from lightning.pytorch.core.optimizer import LightningOptimizer

from bridge.runtime.host import TrainerHost


def members_of(component: Any) -> list[Any]:
    """A runner's optimizer, scheduler or criterion is one, a dict of them, or None."""
    members = component.values() if isinstance(component, Mapping) else [component]
    return [it for it in members if it is not None]


def optimizers_in(component: Any) -> list[Any]:
    """The distinct optimizers in a runner's `optimizer`."""
    return list({id(it): it for it in members_of(component) if _is_optimizer(it)}.values())


def _is_optimizer(candidate: Any) -> bool:
    # Not `isinstance`, which since Python 3.12 misses attributes that a wrapper forwards.
    members = (*Optimizable.__annotations__, "step", "state_dict")
    return all(hasattr(candidate, name) for name in members)


class StepRoute:
    """Replaces `step` on the optimizer object itself, as torch's schedulers do.

    Handing out Lightning's wrapper instead would miss code that kept the original, and
    `load_state_dict` on that wrapper does not reach the optimizer.
    """

    def __init__(self, wrapper: LightningOptimizer, host: TrainerHost) -> None:
        self._host, self._precision = host, host.precision
        self.optimizer = wrapper.optimizer
        self._wrapper: LightningOptimizer | None = wrapper
        self._own_step = self.optimizer.step
        self._shadowed = vars(self.optimizer).get("step")
        self._call: tuple[tuple[Any, ...], dict[str, Any]] | None = None
        self._inside_own_step = False

        @functools.wraps(self._own_step)
        def step(_: Any, *args: Any, **kwargs: Any) -> Any:
            return self._step(args, kwargs)

        self._routed_step = vars(self.optimizer)["step"] = MethodType(step, self.optimizer)
        # What `wraps` points to is bound already, so `signature` would drop an argument too many.
        vars(step)["__wrapped__"] = type(self.optimizer).step

    def close(self) -> None:
        self._wrapper = None
        attributes = vars(self.optimizer)
        if attributes.get("step") is self._routed_step:
            del attributes["step"]
            if self._shadowed is not None:
                attributes["step"] = self._shadowed

    def _step(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._wrapper is None or self._inside_own_step:
            return self._own_step(*args, **kwargs)
        if self._host.is_unobserved:
            return self._step_directly(args, kwargs)
        if self._call is not None:
            return self._step_for_lightning(*self._call, kwargs.get("closure"))
        closure = kwargs.get("closure", args[0] if args else None)
        self._call = args, kwargs
        try:
            with self._precision.plain():
                return self._wrapper.step(closure if callable(closure) else None)
        finally:
            self._precision.note_step(self.optimizer)
            self._call = None

    def _step_directly(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._inside_own_step = True
        try:
            result = self._own_step(*args, **kwargs)
        finally:
            self._inside_own_step = False
        self._host.count_optimizer_step()
        return result

    def _step_for_lightning(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], hooks: Callable[[], Any] | None
    ) -> Any:
        """Step as the caller asked. Lightning's closure runs the caller's, then its own hooks."""
        if hooks is not None:
            if callable(kwargs.get("closure")):
                kwargs = {**kwargs, "closure": hooks}
            elif args and callable(args[0]):
                args = (hooks, *args[1:])
            else:
                hooks()  # an optimizer need not take a closure, nor call it
        if self._precision.overflowed(self.optimizer):
            return None
        self._inside_own_step = True
        try:
            return self._own_step(*args, **kwargs)
        finally:
            self._inside_own_step = False
