"""The 19.x release in force."""

import importlib
from typing import Any

from bridge import releases
from bridge.releases.quirks.v19 import Quirks


def quirks() -> Quirks:
    return releases.current(19).quirks


def served(path: str) -> Any:
    """What `catalyst.{path}` is in this release, for a name whose definition changed."""
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(f"bridge.compat.v19.{module}"), name)
