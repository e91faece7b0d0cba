"""Shows an error of bridge's without a traceback, at the line of the user's own code."""

import sys
import traceback
from pathlib import Path

from bridge.errors import BridgeError

_PACKAGE = Path(__file__).parents[1]


def report(error: BridgeError) -> int:
    """Print the error, and return the exit status for it."""
    error.where = error.where or users_line(error)
    print(f"bridge: error: {error}", file=sys.stderr)
    return error.exit_status


def users_line(error: BaseException) -> str | None:
    """Return `file:line` of the last frame of the user's own code on the way to an error."""
    libraries = [_PACKAGE, Path(sys.prefix), Path(sys.base_prefix)]
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename).absolute()
        is_library = "site-packages" in path.parts or any(map(path.is_relative_to, libraries))
        if path.is_file() and not is_library:
            return f"{frame.filename}:{frame.lineno}"
    return None
