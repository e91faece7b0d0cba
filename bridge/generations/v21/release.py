"""The 21.x release in force."""

from collections.abc import Callable

from bridge import releases
from bridge.releases.quirks.v21 import Quirks

quirks: Callable[[], Quirks] = releases.quirks_reader(21)
