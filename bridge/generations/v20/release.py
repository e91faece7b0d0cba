"""The 20.x release in force."""

from collections.abc import Callable

from bridge import releases
from bridge.releases.quirks.v20 import Quirks

quirks: Callable[[], Quirks] = releases.quirks_reader(20)
