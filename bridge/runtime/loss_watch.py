"""Says where a loss first stopped being finite."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch

from bridge.notices import notify
from bridge.utils.numbers import read_numbers

_STEPS_PER_LOOK = 50  # each look makes a GPU's queue run dry


class LossWatch:
    """Reports once for each loader of a stage."""

    def __init__(self, title: str, epoch: Callable[[], int]) -> None:
        self._stage, self._epoch = f" of stage `{title}`" if title else "", epoch
        self._losses: list[Any] = []
        self._reported: set[str] = set()
        self._loader, self._steps_seen = "", 0

    def start_loader(self, name: str) -> None:
        self._loader, self._steps_seen = name, 0

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Around other loaders that run in the middle of one."""
        self.look()
        position = self._loader, self._steps_seen
        yield
        self._loader, self._steps_seen = position

    def note(self, loss: torch.Tensor | float | None) -> None:
        self._losses.append(loss)
        if len(self._losses) >= _STEPS_PER_LOOK:
            self.look()

    def look(self) -> None:
        losses, self._losses = self._losses, []
        first, self._steps_seen = self._steps_seen + 1, self._steps_seen + len(losses)
        if self._loader in self._reported:
            return
        for step, value in enumerate(read_numbers(losses), first):
            if value is not None and not math.isfinite(value):
                self._reported.add(self._loader)
                return notify(
                    f"the loss is {value} at step {step} of loader `{self._loader}`, "
                    f"in epoch {self._epoch()}{self._stage}"
                )
