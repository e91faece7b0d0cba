"""How the 22.x releases differ."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Quirks:
    """None: they all train alike."""


REFERENCE = "22.04"

CHANGES: dict[str, dict[str, Any]] = {"22.02": {}, "22.02.1": {}, "22.04": {}}
