"""The line numbers of a config's values."""

from collections.abc import Iterable
from typing import Any

from bridge.notices import notify

Lines = dict[str, tuple[int, "Lines"]]
"""For each key or index of a collection, as text: its line, and the lines of its value."""


def descend(lines: Lines, path: Iterable[Any]) -> tuple[int, int]:
    """Return how many keys of a path a file has, and the line of the last of them."""
    depth, line = 0, 1
    for key in map(str, path):
        if key not in lines:
            break
        depth, (line, lines) = depth + 1, lines[key]
    return depth, line


def warn_of_repeated_key(where: str, key: str) -> None:
    notify(f"{where}: `{key}` is given twice; the last one counts")
