"""The 19.x release in force."""

from collections.abc import Callable
from typing import Any

from bridge import releases
from bridge.releases import serving
from bridge.releases.quirks.v19 import Quirks

quirks: Callable[[], Quirks] = releases.quirks_reader(19)


def served(path: str) -> Any:
    """What `catalyst.{path}` is in this release, for a name whose definition changed."""
    return serving.served(19, path)
