"""SIGTERM and Ctrl-C. Both end a command, whatever Catalyst or Lightning made of them.

A script can catch any exception, so none carries SIGTERM out to it: the process ends in place.
"""

import atexit
import contextlib
import gc
import io
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

SECONDS_OF_GRACE = 25  # torchrun, SLURM and Kubernetes wait 30 before they kill
_SECONDS_TO_PASS_ON = 0.2
_TERMINATED = 128 + signal.SIGTERM

_received: list[int] = []
_advisers: list[Callable[[], str]] = []
_before_ending: list[Callable[[], None]] = []
_process = os.getpid()
_trainings = 0
_has_cut_a_stage = _is_ending = False


class Terminated(SystemExit):
    """What `on_exception` sees of a SIGTERM."""

    def __init__(self) -> None:
        super().__init__(_TERMINATED)


def received() -> int | None:
    """The signal that came from outside. Some callbacks raise a KeyboardInterrupt of their own."""
    return signal.SIGTERM if signal.SIGTERM in _received else next(iter(_received), None)


def note_stage_left_early() -> None:
    global _has_cut_a_stage
    _has_cut_a_stage = bool(_received)


def has_cut_a_stage() -> bool:
    return _has_cut_a_stage


@contextlib.contextmanager
def hearing_signals(advice: Callable[[], str]) -> Iterator[None]:
    """For the length of a command. `advice` says how to go on from where it was ended."""
    global _has_cut_a_stage
    takes_interrupt = _take(signal.SIGINT, signal.default_int_handler, _hear_interrupt)
    _advisers.append(advice)
    try:
        with _hearing_sigterm():
            yield
    finally:
        if takes_interrupt:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        _advisers.pop()
        _received.clear()
        _has_cut_a_stage = False


@contextlib.contextmanager
def ending_on_sigterm(tell: Callable[[BaseException], None] | None = None) -> Iterator[None]:
    """Around a training. SIGTERM unwinds it, `tell` hears of that, and then the process ends.

    A script with a handler of its own has taken the signal over, and gets `Terminated` instead.
    """
    global _trainings
    if not _is_main_thread():
        yield
        return
    with _hearing_sigterm():
        _trainings += 1
        try:
            yield
        finally:
            try:
                # Whatever else is being raised may be its effect: it reaches loaders' workers too.
                if received() == signal.SIGTERM:
                    if _trainings > 1:
                        raise Terminated
                    _end(tell)
            finally:
                _trainings -= 1


def before_ending(act: Callable[[], None]) -> None:
    """From here on, SIGTERM ends the process only after `act`."""
    _before_ending.append(act)
    _take(signal.SIGTERM, signal.SIG_DFL, _hear_sigterm)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _take(number: int, default: Any, handler: Callable[[int, Any], None]) -> bool:
    global _process
    is_free = _is_main_thread() and signal.getsignal(number) is default
    if is_free:
        _process = os.getpid()
        signal.signal(number, handler)
    return is_free


@contextlib.contextmanager
def _hearing_sigterm() -> Iterator[None]:
    is_taken = _take(signal.SIGTERM, signal.SIG_DFL, _hear_sigterm)
    try:
        yield
    finally:
        if received() == signal.SIGTERM and not _trainings:
            _end()
        if is_taken and not _before_ending and _is_our_handler():
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _is_our_handler() -> bool:
    """If not, Lightning's is passing the signal on, and its Trainer stops after the batch."""
    return signal.getsignal(signal.SIGTERM) is _hear_sigterm


def _hear_interrupt(number: int, _: Any) -> None:
    _received.append(number)
    raise KeyboardInterrupt


def _hear_sigterm(number: int, _: Any) -> None:
    if os.getpid() != _process:  # a pool ends its workers so
        signal.signal(number, signal.SIG_DFL)
        return signal.raise_signal(number)
    is_first = number not in _received
    if is_first:
        _received.append(number)
        threading.Thread(target=_enforce, daemon=True).start()
        if _before_ending:  # a thread passes it on to the ranks, before they see this one leave
            time.sleep(_SECONDS_TO_PASS_ON)
    if _is_our_handler() and not _is_ending:
        if not _trainings:
            _end()
        if is_first:
            raise Terminated


def _enforce() -> None:
    """For a batch or a clean-up that hangs, and for a script's own Trainer, which only raises."""
    deadline = time.monotonic() + SECONDS_OF_GRACE
    while time.monotonic() < deadline:
        time.sleep(0.01)
        if _is_our_handler() and not (_trainings or _is_ending):
            os.kill(os.getpid(), signal.SIGTERM)
    try:
        announce_termination()
    finally:
        os._exit(_TERMINATED)


def _end(tell: Callable[[BaseException], None] | None = None) -> NoReturn:
    global _is_ending
    _is_ending = True
    steps = [lambda: tell and tell(Terminated()), announce_termination, *_before_ending]
    try:
        for step in (*steps, atexit._run_exitfuncs, _flush_files):
            try:
                step()
            except Terminated:  # a runner's `on_exception` raises what it is given
                pass
            except BaseException:
                traceback.print_exc()
    finally:
        os._exit(_TERMINATED)


def announce_termination() -> None:
    if os.environ.get("LOCAL_RANK", "0") == "0":
        advice = _advisers[-1]() if _advisers else ""
        print(f"bridge: terminated. {advice}".strip(), file=sys.stderr, flush=True)


def _flush_files() -> None:
    """As Python does when it ends by itself."""
    files = (it for it in gc.get_objects() if issubclass(type(it), io.IOBase))
    for file in (*files, sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):  # closed, or the signal came in the middle of a write
            file.flush()
