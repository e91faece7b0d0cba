"""Sends every `optimizer.step()` through Lightning, whoever calls it."""

import functools
from collections.abc import Callable
from types import MethodType
from typing import Any

from lightning.pytorch.core.optimizer import LightningOptimizer

from bridge.runtime.host import TrainerHost

_routes: "dict[int, StepRoute]" = {}


def will_step(optimizer: Any) -> bool:
    """False if the optimizer's next `step` will leave the weights as they are."""
    route = _routes.get(id(optimizer))
    return route is None or route.will_step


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
        _routes[id(self.optimizer)] = self

    @property
    def will_step(self) -> bool:
        return not self._precision.overflowed(self.optimizer)

    def close(self) -> None:
        self._wrapper = None
        _routes.pop(id(self.optimizer), None)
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
