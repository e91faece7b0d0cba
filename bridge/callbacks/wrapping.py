"""Callbacks that pass events on to another."""

from typing import Any

from bridge.callbacks.base import BaseCallback
from bridge.callbacks.view import Runner
from bridge.descriptions import description_of
from bridge.descriptions.flow import Wrapped
from bridge.errors import UsageError


class Wrapper(BaseCallback):
    """Passes events on to `callback` while `_is_enabled`. A generation adds its stage's events."""

    def __init__(self, base_callback: Any, enable_callback: bool = True) -> None:
        if not isinstance(base_callback, BaseCallback):
            raise UsageError(f"`base_callback` must be a Callback, not {base_callback!r}")
        super().__init__(base_callback.order)
        self.callback: Any = base_callback
        self._is_enabled = enable_callback

    def describe(self) -> Wrapped:
        inner = description_of(self.callback)
        return Wrapped(callback=self.callback, inner=inner, is_enabled=self._is_enabled)

    def _pass_on(self, event: str, runner: Runner) -> None:
        if self._is_enabled:
            getattr(self.callback, event)(runner)

    def on_epoch_start(self, runner: Runner) -> None:
        self._pass_on("on_epoch_start", runner)

    def on_loader_start(self, runner: Runner) -> None:
        self._pass_on("on_loader_start", runner)

    def on_batch_start(self, runner: Runner) -> None:
        self._pass_on("on_batch_start", runner)

    def on_batch_end(self, runner: Runner) -> None:
        self._pass_on("on_batch_end", runner)

    def on_loader_end(self, runner: Runner) -> None:
        self._pass_on("on_loader_end", runner)

    def on_epoch_end(self, runner: Runner) -> None:
        self._pass_on("on_epoch_end", runner)

    def on_exception(self, runner: Runner) -> None:
        self._pass_on("on_exception", runner)


def get_original_callback(callback: Any) -> Any:
    """The callback inside any wrappers."""
    while isinstance(callback, Wrapper):
        callback = callback.callback
    return callback


def callback_isinstance(callback: Any, class_or_tuple: Any) -> bool:
    return isinstance(get_original_callback(callback), class_or_tuple)
