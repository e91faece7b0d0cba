"""The 21.x release in force."""

from bridge.compat import releases
from bridge.compat.quirks.v21 import Quirks


def quirks() -> Quirks:
    return releases.current(21).quirks
