"""The 22.x release in force."""

from bridge.compat import releases
from bridge.compat.quirks import Quirks


def quirks() -> Quirks:
    return releases.current(22).quirks
