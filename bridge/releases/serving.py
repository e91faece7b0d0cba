"""The object that serves a name of Catalyst's in the release in force."""

import functools
import importlib
from typing import Any

from bridge import releases
from bridge.releases.names import LeftOut, Origin, table_of
from bridge.releases.placeholders import placeholder


@functools.cache
def resolve(release: releases.Release, origin: Origin) -> Any:
    """The object that serves one of Catalyst's definitions."""
    entry = table_of(release.generation).serve(origin, release)
    if isinstance(entry, LeftOut):
        return placeholder(str(origin), entry.advice)
    return getattr(importlib.import_module(entry.module), entry.attribute)


def served_metric(generation: int, name: str) -> Any:
    """A metric's function, class or helper, by its name alone."""
    return resolve(releases.current(generation), Origin("catalyst.metrics", name))


class ServedMetric:
    """A class attribute that is looked up each time, since another release may be installed."""

    def __init__(self, generation: int, name: str) -> None:
        self.generation = generation
        self.name = name

    def __get__(self, instance: object, owner: type) -> Any:
        return served_metric(self.generation, self.name)
