"""The helpers whose behaviour depends on the release, as its name table serves them."""

from typing import Any

from bridge.releases import serving


def served(module: str, name: str) -> Any:
    """What `from catalyst.{module} import {name}` gives."""
    return serving.served(20, f"{module}.{name}")
