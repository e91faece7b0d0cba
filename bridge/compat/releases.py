"""The quirk table: every release that bridge can stand in for, and how it differs."""

import re
from dataclasses import dataclass, replace
from typing import Any

from bridge.compat.quirks import Quirks
from bridge.errors import BridgeError

# Oldest first. A row lists what changed since the row above; the first, what differs from `Quirks`.
_CHANGES: dict[str, dict[str, Any]] = {
    "19.11": {
        "epoch_seed_offset": 1,
        "accumulation_shortfall": 1,
        "batch_scheduler_steps_on_validation": True,
        "first_epoch_can_be_bad": True,
        "maximising_tolerates_drop": True,
        "check_batches": 4,
    },
    "19.11.1": {},
    "22.02": vars(Quirks()),
    "22.02.1": {},
    "22.04": {},
}


@dataclass(frozen=True)
class Release:
    name: str
    generation: int
    quirks: Quirks


def _numbers(spelling: str) -> tuple[int, ...]:
    numbers = [int(part) for part in spelling.split(".")]
    return tuple(numbers[:2] if numbers[2:] == [0] else numbers)


def _build_table() -> dict[tuple[int, ...], Release]:
    table, quirks = {}, Quirks()
    for name, changes in _CHANGES.items():
        quirks = replace(quirks, **changes)
        table[_numbers(name)] = Release(name, _numbers(name)[0], quirks)
    return table


_RELEASES = _build_table()
# What a generation means where nothing names a release.
_REFERENCES = {it[0]: _RELEASES[it] for it in map(_numbers, ("19.11.1", "22.04"))}
_installed: Release | None = None


def find(spelling: str) -> Release:
    """The release named `22.4`, `22.04` or `v22.04`; a year alone is the last one of that year."""
    text = str(spelling).strip().removeprefix("v")
    if re.fullmatch(r"[0-9]{2}(\.[0-9]{1,2}){0,2}", text):
        wanted = _numbers(text)
        matches = [it for numbers, it in _RELEASES.items() if wanted in (numbers, numbers[:1])]
        if matches:
            return matches[-1]
    raise BridgeError(
        f"Catalyst {spelling!r} is not a release that bridge runs",
        fix=f"choose from {', '.join(_CHANGES)}",
    )


def select(release: Release) -> None:
    global _installed
    _installed = release


def installed() -> Release | None:
    return _installed


def current(generation: int) -> Release:
    """The installed release if it is of this generation, else the generation's reference."""
    if _installed is not None and _installed.generation == generation:
        return _installed
    return _REFERENCES[generation]
