"""Warns of a subclass's private method that Catalyst would have called, and bridge does not."""

import functools
import json
from collections.abc import Iterable
from importlib import resources
from typing import Any

from bridge.notices import notify


@functools.cache
def _private_methods() -> dict[str, str]:
    """Those of Catalyst's classes, by the name of the class, as recorded from the releases."""
    return json.loads((resources.files("bridge") / "compat/surface/hooks.json").read_bytes())


def warn_of_idle_overrides(parts: Iterable[Any]) -> None:
    for kind in dict.fromkeys(map(type, parts)):
        ours = [it for it in kind.__mro__ if it.__module__.startswith("bridge.")]
        members = {
            n: it for base in kind.__mro__ if base not in ours for n, it in vars(base).items()
        }
        known = {name for base in ours for name in dir(base)} | _names_used_by(members.values())
        unknown = {name for name in members.keys() - known if name[:1] == "_" != name[1:2]}
        for base in ours if unknown else ():
            for name in unknown.intersection(_private_methods().get(base.__name__, "").split()):
                notify(
                    f"`{kind.__name__}.{name}` is never called, so the run may differ from "
                    "Catalyst's: move its code into the event method that it served"
                )


def _names_used_by(members: Iterable[Any]) -> set[str]:
    functions = (getattr(it, "__func__", it) for it in members)
    return {name for it in functions if hasattr(it, "__code__") for name in it.__code__.co_names}
