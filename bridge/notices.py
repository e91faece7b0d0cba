"""Warnings about a surprising quirk that is kept, or a fix that changes a result."""

import os
import sys
import warnings
from contextlib import AbstractContextManager

from bridge.settings import run_settings


class BridgeWarning(UserWarning):
    """The category of a notice."""


def notify(message: str) -> None:
    """Tell the user once: as a warning, or on the command line as a line of its own."""
    printed = run_settings.printed_notices
    if printed is None:
        warnings.warn(message, BridgeWarning, stacklevel=1)
    elif message not in printed:
        printed.add(message)
        if os.environ.get("LOCAL_RANK", "0") != "0":
            return
        from tqdm import tqdm  # slow to import, and `--help` needs none

        tqdm.write(f"bridge: warning: {message}", file=sys.stderr)


def printing_notices() -> AbstractContextManager[None]:
    """Print notices, bypassing the warning filters, which many scripts set to ignore everything."""
    return run_settings.using(printed_notices=set())
