"""The Trainer's `gradient_clip_val`, applied before each step that a runner makes."""

import contextlib
import inspect
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from lightning.pytorch import Trainer

from bridge.descriptions.optimization import Optimization
from bridge.errors import UsageError
from bridge.runtime import internals
from bridge.runtime.events import described, users_calling_line

_CLIPPING_FUNCTIONS = ("clip_grad_norm_", "clip_grad_value_")


@contextlib.contextmanager
def watching_clipping(on_call: Callable[[str], None]) -> Iterator[None]:
    """Tell a function the name of each of torch's clipping functions that this thread calls."""
    thread = threading.get_ident()

    def check() -> None:
        if threading.get_ident() == thread:
            for frame, _ in traceback.walk_stack(inspect.currentframe()):
                if frame.f_code.co_name in _CLIPPING_FUNCTIONS:
                    on_call(frame.f_code.co_name)

    undo = internals.watch_clipping(check)
    try:
        yield
    finally:
        undo()


class GradientClipper:
    def __init__(self, trainer: Trainer) -> None:
        self._trainer, self._limit = trainer, trainer.gradient_clip_val or 0
        self._is_clipping = False

    def clip(self, optimizer: Any) -> None:
        """As Lightning does: all of the optimizer's parameters together."""
        plugin, by_value = (
            self._trainer.precision_plugin,
            self._trainer.gradient_clip_algorithm == "value",
        )
        clip = plugin.clip_grad_by_value if by_value else plugin.clip_grad_by_norm
        self._is_clipping = True
        try:
            clip(optimizer, self._limit)
        finally:
            self._is_clipping = False

    def refuse_clipping_callbacks(self, callbacks: Iterable[Any]) -> None:
        for callback, description in described(callbacks, Optimization):
            if description.clip is not None:
                raise self._asked_twice(f"`grad_clip_params` of {type(callback).__name__}")

    def refuse_call(self, function: str) -> None:
        if not self._is_clipping:
            raise self._asked_twice(f"`{function}` at {users_calling_line()}")

    def _asked_twice(self, place: str) -> UsageError:
        return UsageError(
            "gradients would be clipped twice: by the Trainer's "
            f"`gradient_clip_val={self._limit}`, and by {place}",
            fix="keep one of the two",
        )
