"""Hearing SIGTERM in a process whose main thread may never run Python again.

A Python handler waits for a collective to return, and Lightning's then only sets a flag. The
interpreter's wake-up socket is written at once, so a thread can listen there.
"""

import os
import signal
import socket
import threading
from collections.abc import Callable
from typing import Any


def on_termination(act: Callable[[], None], before_dying: Callable[[], None]) -> None:
    """Run `act` in a thread as SIGTERM arrives. Where no one handles the signal it still kills."""
    if threading.current_thread() is not threading.main_thread():
        return

    def die(*_: Any) -> None:
        if signal.getsignal(signal.SIGTERM) is die:  # else Lightning's handler is passing it on
            before_dying()
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)

    def listen() -> None:
        with reader, writer:
            while signal.SIGTERM not in reader.recv(64):
                pass
            act()

    def forget() -> None:
        """A pool's workers are ended by SIGTERM, which is not meant for the run."""
        signal.set_wakeup_fd(-1)
        if signal.getsignal(signal.SIGTERM) is die:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
    if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, die)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=forget)
    threading.Thread(target=listen, daemon=True).start()
