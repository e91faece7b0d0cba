"""The helpers whose behaviour depends on the release, as its name table serves them."""

import functools
import importlib
from typing import Any

from bridge import releases


def served(module: str, name: str) -> Any:
    """What `from catalyst.{module} import {name}` gives."""
    return _look_up(releases.current(20).name, module, name)


@functools.cache
def _look_up(release: str, module: str, name: str) -> Any:
    return getattr(importlib.import_module(f"bridge.compat.v20.{module}"), name)
