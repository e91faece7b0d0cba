"""Named stopwatches."""

import time

from bridge.base.state import Stateful, keys
from bridge.errors import UsageError


class TimeManager(Stateful):
    """`elapsed[name]` holds the seconds between the last `start(name)` and `stop(name)`."""

    _state_keys = keys("elapsed", starts="_starts")

    def __init__(self) -> None:
        self._starts: dict[str, float] = {}
        self.elapsed: dict[str, float] = {}

    def start(self, name: str) -> None:
        self._starts[name] = time.perf_counter()

    def stop(self, name: str) -> None:
        if name not in self._starts:
            raise UsageError(f"the timer `{name}` was stopped before it was started")
        self.elapsed[name] = time.perf_counter() - self._starts.pop(name)

    def reset(self) -> None:
        self._starts, self.elapsed = {}, {}
