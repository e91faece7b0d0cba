"""Says where a loss first stopped being finite."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

from bridge.notices import notify
from bridge.utils import unread


class LossWatch:
    """Reports once for each loader of a stage, when the loss has been read."""

    def __init__(self, title: str, epoch: Callable[[], int]) -> None:
        self._stage, self._epoch = f" of stage `{title}`" if title else "", epoch
        self._reported: set[str] = set()
        self._loader, self._step = "", 0

    def start_loader(self, name: str) -> None:
        self._loader, self._step = name, 0

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Around other loaders that run in the middle of one."""
        position = self._loader, self._step
        yield
        self._loader, self._step = position

    def note(self, loss: Any) -> None:
        self._step += 1
        if loss is not None:
            unread.when_read(self._look, loss, self._loader, self._step)

    def _look(self, loss: Any, loader: str, step: int) -> None:
        if not math.isfinite(loss) and loader not in self._reported:
            self._reported.add(loader)
            place = f"step {step} of loader `{loader}`, in epoch {self._epoch()}{self._stage}"
            notify(f"the loss is {float(loss)} at {place}")
