"""The 19.x release in force."""

from bridge.compat import releases
from bridge.compat.quirks.v19 import Quirks


def quirks() -> Quirks:
    return releases.current(19).quirks
