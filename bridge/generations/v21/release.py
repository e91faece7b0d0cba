"""The 21.x release in force."""

from bridge import releases
from bridge.releases.quirks.v21 import Quirks


def quirks() -> Quirks:
    return releases.current(21).quirks
