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
from dataclasses import dataclass, field
from typing import Any, NoReturn

SECONDS_OF_GRACE = 25  # torchrun, SLURM and Kubernetes wait 30 before they kill
_SECONDS_TO_PASS_ON = 0.2
_TERMINATED = 128 + signal.SIGTERM


@dataclass
class _ProcessState:
    """Signal handlers belong to the process, and so does what they record."""

    pid: int = field(default_factory=os.getpid)
    received: list[int] = field(default_factory=list)
    advisers: list[Callable[[], str]] = field(default_factory=list)
    before_ending: list[Callable[[], None]] = field(default_factory=list)
    trainings: int = 0
    """How many are under way, one inside another."""
    has_cut_a_stage: bool = False
    is_ending: bool = False


_process = _ProcessState()


class Terminated(SystemExit):
    """What `on_exception` sees of a SIGTERM."""

    def __init__(self) -> None:
        super().__init__(_TERMINATED)


def received() -> int | None:
    """The signal that came from outside. Some callbacks raise a KeyboardInterrupt of their own."""
    return (
        signal.SIGTERM
        if signal.SIGTERM in _process.received
        else next(iter(_process.received), None)
    )


def note_stage_left_early() -> None:
    _process.has_cut_a_stage = bool(_process.received)


def has_cut_a_stage() -> bool:
    return _process.has_cut_a_stage


@contextlib.contextmanager
def hearing_signals(advice: Callable[[], str]) -> Iterator[None]:
    """For the length of a command. `advice` says how to go on from where it was ended."""
    takes_interrupt = _install_handler(signal.SIGINT, signal.default_int_handler, _handle_interrupt)
    _process.advisers.append(advice)
    try:
        with _handling_sigterm():
            yield
    finally:
        if takes_interrupt:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        _process.advisers.pop()
        _process.received.clear()
        _process.has_cut_a_stage = False


@contextlib.contextmanager
def ending_on_sigterm(tell: Callable[[BaseException], None] | None = None) -> Iterator[None]:
    """Around a training. SIGTERM unwinds it, `tell` gets the exception, and then the process ends.

    A script with a handler of its own has taken the signal over, and gets `Terminated` instead.
    """
    if not _is_main_thread():
        yield
        return
    with _handling_sigterm():
        _process.trainings += 1
        try:
            yield
        finally:
            try:
                # Whatever else is being raised may be its effect: it reaches loaders' workers too.
                if received() == signal.SIGTERM:
                    if _process.trainings > 1:
                        raise Terminated
                    _end(tell)
            finally:
                _process.trainings -= 1


def before_ending(act: Callable[[], None]) -> None:
    """From here on, SIGTERM ends the process only after `act`."""
    _process.before_ending.append(act)
    _install_handler(signal.SIGTERM, signal.SIG_DFL, _handle_sigterm)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _install_handler(number: int, default: Any, handler: Callable[[int, Any], None]) -> bool:
    is_free = _is_main_thread() and signal.getsignal(number) is default
    if is_free:
        _process.pid = os.getpid()
        signal.signal(number, handler)
    return is_free


@contextlib.contextmanager
def _handling_sigterm() -> Iterator[None]:
    is_taken = _install_handler(signal.SIGTERM, signal.SIG_DFL, _handle_sigterm)
    try:
        yield
    finally:
        if received() == signal.SIGTERM and not _process.trainings:
            _end()
        if is_taken and not _process.before_ending and _is_our_handler():
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _is_our_handler() -> bool:
    """False while Lightning's handler calls ours; its Trainer then stops after the batch."""
    return signal.getsignal(signal.SIGTERM) is _handle_sigterm


def _handle_interrupt(number: int, _: Any) -> None:
    _process.received.append(number)
    raise KeyboardInterrupt


def _handle_sigterm(number: int, _: Any) -> None:
    if os.getpid() != _process.pid:  # a forked worker, which its pool ends by SIGTERM
        signal.signal(number, signal.SIG_DFL)
        return signal.raise_signal(number)
    is_first = number not in _process.received
    if is_first:
        _process.received.append(number)
        threading.Thread(target=_exit_after_grace, daemon=True).start()
        if (
            _process.before_ending
        ):  # a thread passes it on to the ranks, before they see this one leave
            time.sleep(_SECONDS_TO_PASS_ON)
    if _is_our_handler() and not _process.is_ending:
        if not _process.trainings:
            _end()
        if is_first:
            raise Terminated


def _exit_after_grace() -> None:
    """For a batch or a clean-up that hangs, and for a script's own Trainer, which only raises."""
    deadline = time.monotonic() + SECONDS_OF_GRACE
    while time.monotonic() < deadline:
        time.sleep(0.01)
        if _is_our_handler() and not (_process.trainings or _process.is_ending):
            os.kill(os.getpid(), signal.SIGTERM)
    try:
        announce_termination()
    finally:
        os._exit(_TERMINATED)


def _end(tell: Callable[[BaseException], None] | None = None) -> NoReturn:
    _process.is_ending = True
    steps = [lambda: tell and tell(Terminated()), announce_termination, *_process.before_ending]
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
        advice = _process.advisers[-1]() if _process.advisers else ""
        print(f"bridge: terminated. {advice}".strip(), file=sys.stderr, flush=True)


def _flush_files() -> None:
    """As Python does when it ends by itself."""
    files = (thing for thing in gc.get_objects() if issubclass(type(thing), io.IOBase))
    for file in (*files, sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):  # closed, or the signal came in the middle of a write
            file.flush()
