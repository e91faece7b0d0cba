"""How the 21.x releases differ."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Quirks:
    """None: they all train alike."""


REFERENCE = "21.12"

CHANGES: dict[str, dict[str, Any]] = {"21.12": {}}
