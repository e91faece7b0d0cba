"""The 20.x release in force."""

from bridge.compat import releases
from bridge.compat.quirks.v20 import Quirks


def quirks() -> Quirks:
    return releases.current(20).quirks
