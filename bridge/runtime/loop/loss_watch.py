"""Says where a loss first stopped being finite."""

import contextlib
import math
from collections.abc import Callable, Iterator

from bridge.notices import notify


class LossWatch:
    """Reports once for each loader of a stage."""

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

    def note(self, loss: float | None) -> None:
        self._step += 1
        if loss is not None and not math.isfinite(loss) and self._loader not in self._reported:
            self._reported.add(self._loader)
            place = f"step {self._step} of loader `{self._loader}`, in epoch {self._epoch()}"
            notify(f"the loss is {loss} at {place}{self._stage}")
