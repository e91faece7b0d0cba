"""Every release that bridge can stand in for, and the one that is installed."""

import functools
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from bridge.errors import BridgeError
from bridge.releases.quirks import v19, v20, v21, v22
from bridge.settings import run_settings

_TABLES: dict[int, Any] = {19: v19, 20: v20, 21: v21, 22: v22}
GENERATIONS = tuple(_TABLES)


@dataclass(frozen=True)
class Release:
    """`generation` names the package that serves it, which early in 2020 is still that of 19.x."""

    name: str
    generation: int
    quirks: Any = field(compare=False)

    @functools.cached_property
    def numbers(self) -> tuple[int, ...]:
        return _numbers(self.name)


def _numbers(spelling: str) -> tuple[int, ...]:
    numbers = [int(part) for part in spelling.split(".")]
    return tuple(numbers[:2] if numbers[2:] == [0] else numbers)


def _list_releases() -> list[Release]:
    found = []
    for generation, table in _TABLES.items():
        quirks = table.Quirks()
        for name, changes in table.CHANGES.items():
            quirks = replace(quirks, **changes)
            found.append(Release(name, generation, quirks))
    return found


RELEASES = _list_releases()
"""Oldest first."""


def find(spelling: str) -> Release:
    """The release named `22.4`, `22.04` or `v22.04`; a year alone is the last one of that year."""
    text = str(spelling).strip().removeprefix("v")
    fix = f"name one from {RELEASES[0].name} to {RELEASES[-1].name}"
    if re.fullmatch(r"[0-9]{2}(\.[0-9]{1,2}){0,2}", text):
        wanted = _numbers(text)
        if matches := [
            release for release in RELEASES if wanted in (release.numbers, release.numbers[:1])
        ]:
            return matches[-1]
        if near := [release.name for release in RELEASES if release.numbers[:2] == wanted[:2]]:
            fix = f"choose from {', '.join(near)}"
    raise BridgeError(f"Catalyst {spelling!r} is not a release that bridge runs", fix=fix)


@functools.cache
def within(spans: str) -> frozenset[Release]:
    """The releases in spans such as `19.6.3-20.2.4 21.3-21.12`, or `21.3-` for all from there."""
    found: set[Release] = set()
    for span in spans.split():
        first, last = (
            tuple(map(int, bound.split("."))) if bound else None for bound in span.split("-")
        )
        found.update(
            release
            for release in RELEASES
            if (first or ()) <= release.numbers <= (last or release.numbers)
        )
    return frozenset(found)


REFERENCES = {generation: find(table.REFERENCE) for generation, table in _TABLES.items()}

# `multiprocessing` hands a spawned process its parent's path and environment, and nothing else.
SPAWN_PATH = os.path.join(os.path.dirname(os.path.dirname(__file__)), "cli", "spawned")
SPAWN_VARIABLE = "BRIDGE_CATALYST"
_is_spawned = SPAWN_PATH in sys.path and os.environ.get(SPAWN_VARIABLE)
if _is_spawned:
    run_settings.release = find(os.environ[SPAWN_VARIABLE])


def select(release: Release | None) -> None:
    run_settings.release = release


def installed() -> Release | None:
    return run_settings.release


def current(generation: int) -> Release:
    """The installed release if it is of this generation, else the generation's reference."""
    release = run_settings.release
    if release is not None and release.generation == generation:
        return release
    return REFERENCES[generation]


def quirks_reader(generation: int) -> Callable[[], Any]:
    """A function for `current(generation).quirks`, in one call since every batch asks often."""
    of_reference = REFERENCES[generation].quirks

    def quirks() -> Any:
        release = run_settings.release
        if release is not None and release.generation == generation:
            return release.quirks
        return of_reference

    return quirks
