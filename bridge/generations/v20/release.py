"""The 20.x release in force."""

from bridge import releases
from bridge.releases.quirks.v20 import Quirks


def quirks() -> Quirks:
    return releases.current(20).quirks
