"""How the 20.x releases differ."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Quirks:
    """None: they all train alike."""


REFERENCE = "20.12"

CHANGES: dict[str, dict[str, Any]] = {
    "20.03": {},
    "20.03.1": {},
    "20.03.2": {},
    "20.03.3": {},
    "20.04": {},
    "20.04.1": {},
    "20.04.2": {},
    "20.05": {},
    "20.05.1": {},
    "20.06": {},
    "20.07": {},
    "20.08.1": {},
    "20.08.2": {},
    "20.09": {},
    "20.09.1": {},
    "20.10": {},
    "20.10.1": {},
    "20.11": {},
    "20.12": {},
}
