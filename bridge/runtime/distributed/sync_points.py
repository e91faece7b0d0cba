"""Points that all ranks must reach together, so that ranks which diverge fail and do not hang.

Before anything collective, each rank writes what it is about to do into the job's key-value store.
Unlike a collective, this works before there is a process group, and never waits for a GPU.
"""

import atexit
import contextlib
import os
import pickle
import sys
import threading
import time
from typing import Any, NamedTuple

from torch import distributed as dist

from bridge.errors import BridgeError
from bridge.runtime import internals

_SHORTEST_PAUSE, _LONGEST_PAUSE = 5e-5, 0.05
_SECONDS_BETWEEN_LOOKS = 2.0
_SAME_PATH = (
    "take the same steps on every rank. To leave a batch out, call `backward` and `step` with a "
    "loss of zero; or train in one process"
)


class RanksDivergedError(BridgeError):
    """The ranks were about to do different things, or one has left."""

    exit_status = 1


class _Arrival(NamedTuple):
    action: str
    value: Any
    collectives: int | None
    leaves: bool = False


class _Connection:
    def __init__(self, store: dist.Store, rank: int, size: int) -> None:
        self._store, self.rank, self._size = store, rank, size
        self._process = os.getpid()
        self._reached = 0
        self._has_diverged = self._has_ended = False
        self.is_waiting = False
        atexit.register(self.end)
        threading.Thread(target=self._watch, daemon=True).start()

    def _keys(self, point: int) -> list[str]:
        return [f"{point}/{rank}" for rank in range(self._size)]

    def _arrive(self, action: str, value: Any = None, leaves: bool = False) -> None:
        self._reached += 1
        arrival = _Arrival(action, value, _count_collectives(), leaves)
        self._store.set(self._keys(self._reached)[self.rank], pickle.dumps(arrival))  # type: ignore[arg-type]

    def exchange(self, action: str, value: Any) -> list[Any]:
        try:
            self._arrive(action, value)
            arrivals = self._wait_for(self._keys(self._reached))
            self._store.delete_key(self._keys(self._reached - 1)[self.rank])  # all have read it
        except dist.DistError as error:
            raise RanksDivergedError(f"rank 0 has ended, but rank {self.rank} {action}") from error
        others = [(rank, it) for rank, it in enumerate(arrivals) if it.action != action]
        self._has_diverged = bool(others)
        if others:
            rank, other = others[0]
            problem = f"rank {rank} {other.action}, but rank {self.rank} {action}"
            raise RanksDivergedError(problem, fix=None if other.leaves else _SAME_PATH)
        return [it.value for it in arrivals]

    def _wait_for(self, keys: list[str]) -> list[_Arrival]:
        """Polls, since the store's own wait is deaf to signals and gives up on a slow rank."""
        started, self.is_waiting = time.monotonic(), True
        try:
            while not self._store.check(keys):
                waited = time.monotonic() - started
                time.sleep(min(_SHORTEST_PAUSE + waited / 50, _LONGEST_PAUSE))
        finally:
            self.is_waiting = False
        return [pickle.loads(it) for it in self._store.multi_get(keys)]

    def leave(self, action: str) -> None:
        if not self._has_diverged:  # else the others know, and all have counted the same point
            self._has_diverged = True
            with contextlib.suppress(dist.DistError):
                self._arrive(action, leaves=True)

    def end(self) -> None:
        if os.getpid() == self._process and not self._has_ended:
            self._has_ended, self._has_diverged = True, False
            self.leave("has ended")

    def _watch(self) -> None:
        """A collective that another rank has gone past never returns, so a thread must look."""
        before = None
        with contextlib.suppress(RuntimeError):  # the store or the group has been closed
            while not self._has_ended:
                time.sleep(_SECONDS_BETWEEN_LOOKS)
                now = None if self._has_ended else self._find_deadlock()
                if now is not None and now == before:
                    _abort(now[0])
                before = now

    def _find_deadlock(self) -> tuple[str, int] | None:
        point, issued = self._reached + 1, _count_collectives()
        for rank, key in enumerate(self._keys(point)):
            if issued is not None and self._store.check([key]):
                other = pickle.loads(self._store.get(key))
                if other.collectives is not None and other.collectives < issued:
                    stuck = f"rank {self.rank} waits in a collective call, such as `gather`"
                    return f"{stuck}, that rank {rank} has not made: it {other.action}", point
        return None


def _count_collectives() -> int | None:
    return internals.count_collectives() if dist.is_initialized() else None


def _abort(problem: str) -> None:
    error = RanksDivergedError(problem, fix="make that call on every rank")
    print(f"bridge: error: {error}", file=sys.stderr, flush=True)
    os._exit(error.exit_status)


_connection: _Connection | None = None


def is_connected() -> bool:
    return _connection is not None


def connect(store: dist.Store, rank: int, size: int) -> None:
    global _connection
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")  # torchrun keeps its store
    _connection = _Connection(dist.PrefixStore(f"bridge/{attempt}", store), rank, size)


def exchange(action: str, value: Any = None) -> list[Any]:
    """Each rank's small picklable `value`, once all have come here to do the same.

    `action` completes "rank 1 ..." in the error that is raised if they have not.
    """
    return [value] if _connection is None else _connection.exchange(action, value)


def all_agree(action: str, value: Any) -> bool:
    return all(it == value for it in exchange(action, value))


def is_waiting() -> bool:
    return _connection is not None and _connection.is_waiting


def leave(error: BaseException) -> None:
    """Fail the next point that the other ranks reach, without waiting for them."""
    if _connection is not None:
        _connection.leave(f"has left the training with {type(error).__name__}")


def end() -> None:
    """The same as this process ends."""
    if _connection is not None:
        _connection.end()
