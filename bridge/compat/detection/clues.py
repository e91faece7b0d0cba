"""The names and signatures of each release, as recorded from the real ones in `history.json`."""

import ast
import functools
import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from importlib import resources
from typing import Any

from bridge.releases import Release, within


@dataclass(frozen=True)
class Clue:
    """Something in a project, and the releases that it fits."""

    text: str
    releases: frozenset[Release]
    weight: float = 1
    """Below 1 the clue is a hint, which chooses among releases but rules none out."""


def distinct(clues: Iterable[Clue]) -> list[Clue]:
    """Keep one clue per set of releases, so that repetition adds no weight."""
    found: dict[frozenset[Release], Clue] = {}
    for clue in clues:
        if clue.releases:
            found.setdefault(clue.releases, clue)
    return list(found.values())


@functools.cache
def history() -> dict[str, Any]:
    recorded = resources.files("bridge.releases") / "surface" / "history.json"
    return json.loads(recorded.read_text(encoding="utf-8"))


def having(dotted_name: str) -> tuple[str, frozenset[Release]]:
    """Return the part of a dotted name that is Catalyst's own, and the releases that had it."""
    parts = dotted_name.split(".")
    for length in range(len(parts), 1, -1):
        module, name = ".".join(parts[: length - 1]), parts[length - 1]
        for spans, names in history().get(module, {}).items():
            if name in names.split():
                return f"{module}.{name}", within(spans)
    return dotted_name, frozenset()


def taking(
    name: str, positional: int, keywords: Collection[str], complete: bool
) -> frozenset[Release]:
    """Return the releases in which a class, function or `.method` accepts such a call."""
    variants = history().get(f"{name}()", {})
    fitting = (
        spans for text, spans in variants.items() if _fits(text, positional, keywords, complete)
    )
    return within(" ".join(fitting))


def _fits(parameters: str, positional: int, keywords: Collection[str], complete: bool) -> bool:
    function = ast.parse(f"def function({parameters}): ...").body[0]
    assert isinstance(function, ast.FunctionDef)
    signature = function.args
    names = [argument.arg for argument in signature.args]
    if positional > len(names) and not signature.vararg:
        return False
    known = {*names[positional:], *(argument.arg for argument in signature.kwonlyargs)}
    required = {*names[positional : len(names) - len(signature.defaults)]}
    all_known = bool(signature.kwarg) or known >= set(keywords)
    return all_known and (not complete or required <= set(keywords))
