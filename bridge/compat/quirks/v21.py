"""How the 21.x releases differ."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Quirks:
    """None: they all train alike."""


REFERENCE = "21.12"

CHANGES: dict[str, dict[str, Any]] = {
    "21.03": {},
    "21.03.1": {},
    "21.03.2": {},
    "21.04": {},
    "21.04.1": {},
    "21.04.2": {},
    "21.05": {},
    "21.06": {},
    "21.07": {},
    "21.08": {},
    "21.09": {},
    "21.10": {},
    "21.11": {},
    "21.12": {},
}
