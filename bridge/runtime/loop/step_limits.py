"""Counting in training batches: an end after so many, and a validation after every so many."""

import contextlib
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from lightning.pytorch import Trainer

from bridge.runtime import internals

_step_suffix = ContextVar("step_suffix", default="")


class StepLimits:
    """Takes `max_steps` and a whole `val_check_interval` over from a Trainer, until `close`.

    Lightning would count optimizer steps, and would leave out the validation at an epoch's end.
    """

    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._given = {name: vars(trainer)[name] for name in _VALIDATION_ONCE}
        interval = trainer.val_check_interval
        self._period = interval if isinstance(interval, int) else 0
        self.max_steps = trainer.max_steps
        self.steps = 0
        self.is_stopped = self.validates_now = False
        vars(trainer).update(_VALIDATION_ONCE)
        internals.set_max_steps(trainer, -1)

    @property
    def is_over(self) -> bool:
        return self.is_stopped or 0 <= self.max_steps <= self.steps

    def count(self, is_step: bool) -> None:
        """Called for each batch. A validation loader may come before a training one."""
        self.steps += is_step
        self.validates_now = is_step and self._period > 0 and self.steps % self._period == 0

    def state_dict(self) -> dict[str, int]:
        return {"steps": self.steps}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.steps = state["steps"]

    def close(self) -> None:
        vars(self._trainer).update(self._given)
        internals.set_max_steps(self._trainer, self.max_steps)


_VALIDATION_ONCE = {"val_check_interval": 1.0, "check_val_every_n_epoch": 1}


@contextlib.contextmanager
def at_step(step: int) -> Iterator[None]:
    token = _step_suffix.set(f".step{step}")
    try:
        yield
    finally:
        _step_suffix.reset(token)


def step_suffix() -> str:
    """What sets a checkpoint from the middle of an epoch apart from the one at its end."""
    return _step_suffix.get()


def followers(callbacks: Iterable[Any], unfinished: str) -> list[Any]:
    """Those that decide by validation metrics, and so hear of each validation as an epoch's end."""
    deciding = (it for it in callbacks if getattr(it, "_follows_validations", False))
    return [it for it in deciding if getattr(it, "loader_key", None) != unfinished]
