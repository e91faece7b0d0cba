"""Notices about a kept quirk that surprises, or a fix that changes a result."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_printed: ContextVar[set[str] | None] = ContextVar("printed_notices", default=None)


class BridgeWarning(UserWarning):
    """The category of a notice."""


def notify(message: str) -> None:
    """Tell the user once: as a warning, or on the command line as a line of its own."""
    printed = _printed.get()
    if printed is None:
        warnings.warn(message, BridgeWarning, stacklevel=1)
    elif message not in printed:
        printed.add(message)
        if os.environ.get("LOCAL_RANK", "0") != "0":
            return
        from tqdm import tqdm  # slow to import, and `--help` needs none

        tqdm.write(f"bridge: warning: {message}", file=sys.stderr)


@contextmanager
def printing_notices() -> Iterator[None]:
    """Bypass the warning filters, which many training scripts set to ignore everything."""
    token = _printed.set(set())
    try:
        yield
    finally:
        _printed.reset(token)
