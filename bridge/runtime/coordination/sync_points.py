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
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import distributed as dist

from bridge.errors import BridgeError
from bridge.runtime import internals
from bridge.settings import run_settings

_SHORTEST_PAUSE, _LONGEST_PAUSE = 5e-5, 0.05
_SECONDS_BETWEEN_DEADLOCK_CHECKS = 2.0
_HAS_ENDED = "has ended"
_SAME_PATH = (
    "take the same steps on every rank. To leave a batch out, call `backward` and `step` with a "
    "loss of zero; or train in one process"
)


class RanksDivergedError(BridgeError):
    """The ranks were about to do different things, or one has left."""

    exit_status = 1


class _Arrival(NamedTuple):
    action: str
    value: Any = None
    leaves: bool = False
    is_optional: bool = False
    """Whether this rank goes on alone if the others are elsewhere; they wait at the next point."""

    collectives: int | None = None


class _Connection:
    def __init__(self, store: dist.Store, rank: int, size: int) -> None:
        self._store, self.rank = store, rank
        self._others = [other for other in range(size) if other != rank]
        self._pid = os.getpid()
        self._reached, self._counting = 0, threading.RLock()
        self._ended: dict[int, _Arrival] = {}
        self._has_diverged = self._has_ended = False
        self.is_waiting = False
        atexit.register(self.end)
        threading.Thread(target=self._watch, daemon=True).start()

    def _arrive(self, arrival: _Arrival) -> int:
        """Publish this rank's arrival, and return the number of the sync point."""
        message: Any = pickle.dumps(arrival._replace(collectives=_count_collectives()))
        with self._counting:
            self._reached += 1
            self._store.set(f"{self._reached}/{self.rank}", message)
            return self._reached

    def exchange(self, own: _Arrival, is_brief: bool) -> list[Any] | None:
        while True:
            try:
                arrivals = self._meet(own, is_brief)
            except dist.DistError as error:
                if own.is_optional:
                    return None
                problem = f"rank 0 has ended, but rank {self.rank} {own.action}"
                raise RanksDivergedError(problem) from error
            others = {
                rank: arrival for rank, arrival in arrivals.items() if arrival.action != own.action
            }
            self._has_diverged = False
            if not others:
                return [arrivals[rank].value for rank in sorted(arrivals)]
            has_failed = any(
                arrival.leaves and arrival.action != _HAS_ENDED for arrival in others.values()
            )
            if own.is_optional and not has_failed:
                return None
            if has_failed or not any(arrival.is_optional for arrival in others.values()):
                self._has_diverged = True
                rank, other = max(others.items(), key=lambda pair: pair[1].leaves)
                problem = f"rank {rank} {other.action}, but rank {self.rank} {own.action}"
                raise RanksDivergedError(problem, fix=None if other.leaves else _SAME_PATH)

    def _meet(self, own: _Arrival, is_brief: bool) -> dict[int, _Arrival]:
        point = self._arrive(own)
        awaited = [rank for rank in self._others if rank not in self._ended]
        messages = (
            self._wait_for([f"{point}/{rank}" for rank in awaited], is_brief) if awaited else []
        )
        arrivals = dict(zip(awaited, map(pickle.loads, messages), strict=True))
        self._store.delete_key(f"{point - 1}/{self.rank}")  # all have read it
        self._ended |= {
            rank: arrival for rank, arrival in arrivals.items() if arrival.action == _HAS_ENDED
        }
        return {self.rank: own, **self._ended, **arrivals}

    def _wait_for(self, keys: list[str], is_brief: bool) -> list[bytes]:
        """Poll for keys. The store's own wait costs no CPU, but ignores signals and times out."""
        started, self.is_waiting = time.monotonic(), True
        try:
            if is_brief:
                with contextlib.suppress(dist.DistStoreError):
                    return self._store.multi_get(keys)
            while not self._store.check(keys):
                waited = time.monotonic() - started
                time.sleep(min(_SHORTEST_PAUSE + waited / 50, _LONGEST_PAUSE))
            return self._store.multi_get(keys)
        finally:
            self.is_waiting = False

    def leave(self, action: str) -> None:
        if not self._has_diverged:  # otherwise the others know already, and are at the same point
            self._has_diverged = True
            with contextlib.suppress(dist.DistError):
                self._arrive(_Arrival(action, leaves=True))

    def end(self) -> None:
        if os.getpid() == self._pid and not self._has_ended:
            self._has_ended, self._has_diverged = True, False
            self.leave(_HAS_ENDED)

    def _watch(self) -> None:
        """Abort on a deadlock.

        A collective that another rank skips never returns, so this polls.
        """
        before = None
        with contextlib.suppress(RuntimeError):  # the store or the group has been closed
            while not self._has_ended:
                time.sleep(_SECONDS_BETWEEN_DEADLOCK_CHECKS)
                with self._counting:  # otherwise a key could be deleted while it is read, and hang
                    now = None if self._has_ended else self._find_deadlock()
                if now is not None and now == before:
                    _abort(now[0])
                before = now

    def _find_deadlock(self) -> tuple[str, int] | None:
        point, issued = self._reached + 1, _count_collectives()
        for rank in self._others:
            if issued is not None and self._store.check([key := f"{point}/{rank}"]):
                other = pickle.loads(self._store.get(key))
                if other.collectives is None or other.collectives >= issued:
                    continue
                if other.is_optional:  # that rank may still make the call after its work alone
                    self._arrive(_Arrival("waits in a collective call", is_optional=True))
                    return None
                stuck = f"rank {self.rank} waits in a collective call, such as `gather`"
                return f"{stuck}, that rank {rank} has not made: it {other.action}", point
        return None


def _count_collectives() -> int | None:
    return internals.count_collectives() if dist.is_initialized() else None


def _abort(problem: str) -> None:
    error = RanksDivergedError(problem, fix="make that call on every rank")
    print(f"bridge: error: {error}", file=sys.stderr, flush=True)
    os._exit(error.exit_status)


@dataclass
class _ProcessState:
    """A process connects to the other ranks once, and stays connected until it exits."""

    connection: _Connection | None = None


_process = _ProcessState()


def is_connected() -> bool:
    return _process.connection is not None


def connect(store: dist.Store, rank: int, size: int) -> None:
    attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")  # torchrun keeps its store
    _process.connection = _Connection(dist.PrefixStore(f"bridge/{attempt}", store), rank, size)


def exchange(action: str, value: Any = None, *, is_brief: bool = False) -> list[Any]:
    """Wait until all ranks are here for the same `action`, and return each one's small `value`.

    `action` completes "rank 1 ..." in the error that is raised if they diverge. Set `is_brief`
    inside a step, to block as a collective does: without polling, and without handling signals.
    """
    if _process.connection is None or run_settings.is_apart_from_ranks:
        return [value]
    return _process.connection.exchange(_Arrival(action, value), is_brief) or []


def exchange_if_joined(action: str, value: Any = None, *, is_brief: bool = False) -> Any:
    """Like `exchange`, but return None if another rank is elsewhere. That rank waits there."""
    if _process.connection is None or run_settings.is_apart_from_ranks:
        return [value]
    return _process.connection.exchange(_Arrival(action, value, is_optional=True), is_brief)


def all_agree(action: str, value: Any) -> bool:
    return all(other == value for other in exchange(action, value))


def is_waiting() -> bool:
    return _process.connection is not None and _process.connection.is_waiting


def leave(error: BaseException) -> None:
    """Make the other ranks fail at their next sync point, without waiting for them."""
    if _process.connection is not None and not run_settings.is_apart_from_ranks:
        _process.connection.leave(f"has left the training with {type(error).__name__}")


def end() -> None:
    """Tell the other ranks that this process is ending, so that their next sync point fails."""
    if _process.connection is not None:
        _process.connection.end()
