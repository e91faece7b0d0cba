"""What the run has needed of `bridge.libraries`, in code that the project's text does not show."""

import collections
import mmap
import sys
from collections.abc import Collection, Iterator
from types import ModuleType
from typing import Any

import numpy as np
from torch.optim.lr_scheduler import LRScheduler

from bridge.libraries import aliases
from bridge.migration.observing.definitions import is_users_module

_NOT_THE_PROJECTS = ("bridge", "importlib", "lightning", "torch")
_has_read = mmap.mmap(-1, 1)
"""Shared memory, so that a forked loader worker is heard too."""


def watch_old_names() -> None:
    """For a process that observes one project, once the names have been restored."""
    _has_read[0] = False
    _serve_on_request(np, aliases.restored_in_numpy)
    _serve_on_request(collections, aliases.COLLECTIONS)


def a_library_read_an_old_name() -> bool:
    return bool(_has_read[0])


def _serve_on_request(module: ModuleType, names: Collection[str]) -> None:
    members = vars(module)
    restored = {name: members.pop(name) for name in names if name in members}
    fallback = members.get("__getattr__")

    def look_up(name: str) -> Any:
        if name not in restored and fallback:
            return fallback(name)
        if name not in restored:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        reader = str(sys._getframe(1).f_globals.get("__name__"))
        if not (is_users_module(reader) or reader.partition(".")[0] in _NOT_THE_PROJECTS):
            _has_read[0] = True
        return restored[name]

    members["__getattr__"] = look_up


def a_scheduler_names_verbose() -> bool:
    """One of the project's or of a library, which may pass it on or read it from its base."""
    codes = (
        member.__code__
        for kind in _subclasses(LRScheduler)
        if kind.__module__.partition(".")[0] not in _NOT_THE_PROJECTS
        for member in vars(kind).values()
        if hasattr(member, "__code__")
    )
    return any("verbose" in (*code.co_names, *code.co_varnames) for code in codes)


def _subclasses(base: type[LRScheduler]) -> Iterator[type[LRScheduler]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _subclasses(kind)
