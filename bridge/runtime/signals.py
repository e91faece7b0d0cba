"""SIGTERM and Ctrl-C under a command. Both end it, whatever Catalyst or Lightning made of them."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from typing import Any

_received: list[int] = []
_has_cut_a_stage = False


class Terminated(SystemExit):
    """What `on_exception` sees of a SIGTERM."""

    def __init__(self) -> None:
        super().__init__(128 + signal.SIGTERM)


def received() -> int | None:
    """The signal that came from outside. Some callbacks raise a KeyboardInterrupt of their own."""
    return _received[0] if _received else None


def note_stage_left_early() -> None:
    global _has_cut_a_stage
    _has_cut_a_stage = bool(_received)


def has_cut_a_stage() -> bool:
    return _has_cut_a_stage


@contextlib.contextmanager
def hearing_signals() -> Iterator[None]:
    global _has_cut_a_stage
    process = os.getpid()

    def hear(number: int, _: Any) -> None:
        if os.getpid() != process and number == signal.SIGTERM:  # a pool ends its workers so
            signal.signal(number, signal.SIG_DFL)
            return signal.raise_signal(number)
        _received.append(number)
        if number == signal.SIGINT:
            raise KeyboardInterrupt
        if signal.getsignal(number) is hear:  # else Lightning stops at the end of the batch
            raise Terminated

    defaults: dict[int, Any] = {
        signal.SIGINT: signal.default_int_handler,
        signal.SIGTERM: signal.SIG_DFL,
    }
    is_main = threading.current_thread() is threading.main_thread()
    taken = [it for it, default in defaults.items() if is_main and signal.getsignal(it) is default]
    for number in taken:
        signal.signal(number, hear)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, defaults[number])
        _received.clear()
        _has_cut_a_stage = False
