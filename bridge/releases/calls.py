"""Which private methods a release called on its classes, as recorded from the real ones."""

import functools
import json
from importlib import resources

from bridge.releases import Release, within

Callers = dict[str, frozenset[str]]
"""By method. `*` is code outside the class, which may also call any method that has no entry."""


@functools.cache
def _recorded() -> dict[str, dict[str, str]]:
    return json.loads((resources.files("bridge.releases") / "surface" / "calls.json").read_bytes())


@functools.cache
def callers_in(release: Release, class_name: str) -> Callers:
    found: Callers = {}
    for spans, words in _recorded().get(class_name, {}).items():
        for word in words.split() if release in within(spans) else ():
            method, _, callers = word.partition("<")
            found[method] = found.get(method, frozenset()) | set(callers.split(","))
    return found
