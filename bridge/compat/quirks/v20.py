"""How the 20.x releases differ."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Quirks:
    """None: they all train alike."""


REFERENCE = "20.12"

CHANGES: dict[str, dict[str, Any]] = {"20.12": {}}
