"""Sends every `optimizer.step()` through Lightning, whoever calls it."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from types import MethodType
from typing import Any

from lightning.pytorch.core.optimizer import LightningOptimizer

from bridge.runtime.trainer_host import TrainerHost

_routes: "dict[int, StepRoute]" = {}


def before_next_step(optimizer: Any, preparation: Callable[[], None]) -> None:
    """Change the weights as a part of the next `step`: not at all, if that step is skipped."""
    route = _routes.get(id(optimizer))
    if route is None:
        preparation()
    else:
        route.prepare(preparation)


class StepOptions(ABC):
    """The Trainer's options for a step."""

    @abstractmethod
    def skips_step(self, optimizer: Any) -> bool:
        """Whether gradients are being accumulated for a later step."""

    @abstractmethod
    def postpone(self, optimizer: Any, preparation: Callable[[], None]) -> None: ...

    @abstractmethod
    def before_step(self, optimizer: Any, has_closure: bool) -> bool:
        """Returns whether the step is to be made."""

    @abstractmethod
    def clip(self, optimizer: Any) -> None: ...


class StepRoute:
    """Replaces `step` on the optimizer object itself, as torch's schedulers do.

    Handing out Lightning's wrapper instead would miss code that kept the original, and
    `load_state_dict` on that wrapper does not reach the optimizer.
    """

    def __init__(
        self, wrapper: LightningOptimizer, host: TrainerHost, options: StepOptions
    ) -> None:
        self._host, self._precision, self._options = host, host.precision, options
        self.optimizer = wrapper.optimizer
        self._wrapper: LightningOptimizer | None = wrapper
        self._own_step = self.optimizer.step
        self._shadowed = vars(self.optimizer).get("step")
        self._call: tuple[tuple[Any, ...], dict[str, Any]] | None = None
        self.is_stepping = False
        """Inside the optimizer's own `step`."""

        @functools.wraps(self._own_step)
        def step(_: Any, *args: Any, **kwargs: Any) -> Any:
            return self._step(args, kwargs)

        self._routed_step = vars(self.optimizer)["step"] = MethodType(step, self.optimizer)
        # What `wraps` points to is bound already, so `signature` would drop an argument too many.
        vars(step)["__wrapped__"] = type(self.optimizer).step
        _routes[id(self.optimizer)] = self

    def close(self) -> None:
        self._wrapper = None
        _routes.pop(id(self.optimizer), None)
        attributes = vars(self.optimizer)
        if attributes.get("step") is self._routed_step:
            del attributes["step"]
            if self._shadowed is not None:
                attributes["step"] = self._shadowed

    def prepare(self, preparation: Callable[[], None]) -> None:
        if self._options.skips_step(self.optimizer):
            self._options.postpone(self.optimizer, lambda: self.prepare(preparation))
        elif not self._precision.overflowed(self.optimizer):
            preparation()

    def _step(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._wrapper is None or self.is_stepping:
            return self._own_step(*args, **kwargs)
        if self._host.skips_hooks:
            result = self._call_own_step(args, kwargs)
            self._host.count_optimizer_step()
            return result
        if self._call is not None:
            return self._step_for_lightning(*self._call, kwargs.get("closure"))
        closure = kwargs.get("closure", args[0] if args else None)
        if not self._options.before_step(self.optimizer, has_closure=callable(closure)):
            return None
        self._call = args, kwargs
        try:
            with self._precision.without_autocast():
                return self._wrapper.step(closure if callable(closure) else None)
        finally:
            self._precision.note_step(self.optimizer)
            self._call = None

    def _step_for_lightning(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], hooks: Callable[[], Any] | None
    ) -> Any:
        """Step as the caller asked. Lightning's closure runs the caller's, then its own hooks."""

        def closure() -> Any:
            loss = None if hooks is None else hooks()
            self._options.clip(self.optimizer)
            return loss

        if callable(kwargs.get("closure")):
            kwargs = {**kwargs, "closure": closure}
        elif args and callable(args[0]):
            args = (closure, *args[1:])
        else:
            closure()  # an optimizer need not take a closure, nor call it
        if self._precision.overflowed(self.optimizer):
            return None
        return self._call_own_step(args, kwargs)

    def _call_own_step(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.is_stepping = True
        try:
            return self._own_step(*args, **kwargs)
        finally:
            self.is_stepping = False
