"""Noticing SIGTERM in a process whose main thread may never run Python again.

A Python handler waits for a collective to return, and Lightning's then only sets a flag. The
interpreter's wake-up socket is written at once, so a thread can listen there.
"""

import os
import signal
import socket
import threading
from collections.abc import Callable

from bridge.runtime import signals


def on_termination(act: Callable[[], None], before_dying: Callable[[], None]) -> None:
    """Run `act` in a thread as SIGTERM arrives, and `before_dying` as it ends the process."""
    if threading.current_thread() is not threading.main_thread():
        return

    def listen() -> None:
        with reader, writer:
            while signal.SIGTERM not in reader.recv(64):
                pass
            act()

    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
    signals.before_ending(before_dying)
    if hasattr(os, "register_at_fork"):  # a pool ends its workers by SIGTERM, and not the run
        os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))
    threading.Thread(target=listen, daemon=True).start()
