"""The object that serves a name of Catalyst's in the release in force."""

import functools
import importlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from bridge import releases
from bridge.base import overrides
from bridge.base.introspection import is_ours
from bridge.releases.calls import callers_in
from bridge.releases.names import LeftOut, Origin, table_of
from bridge.releases.placeholders import placeholder


@functools.cache
def resolve(release: releases.Release, origin: Origin) -> Any:
    """The object that serves one of Catalyst's definitions."""
    entry = table_of(release.generation).serve(origin, release)
    if isinstance(entry, LeftOut):
        return placeholder(str(origin), entry.advice)
    return getattr(importlib.import_module(entry.module), entry.attribute)


@dataclass(frozen=True)
class Submodule:
    """What a name means that stands for one of Catalyst's modules, such as `catalyst.dl.utils`."""

    path: str


@functools.cache
def _origins(generation: int, module: str) -> dict[str, Origin]:
    return table_of(generation).names(module)


def _libraries(generation: int, module: str) -> list[ModuleType]:
    return [importlib.import_module(name) for name in table_of(generation).starred(module)]


def defines(generation: int, module: str, name: str) -> bool:
    """Whether the name is the module's own, and neither a submodule's nor another library's."""
    return name in _origins(generation, module)


def look_up(release: releases.Release, module: str, name: str) -> Any:
    """`getattr` on a module of Catalyst's, given by its full name. Raises `AttributeError`."""
    generation = release.generation
    if origin := _origins(generation, module).get(name):
        return _hand_out(release, origin, name) if origin.name else Submodule(origin.module)
    if table_of(generation).has_module(f"{module}.{name}"):
        return Submodule(f"{module}.{name}")
    for library in () if name.startswith("__") else _libraries(generation, module):
        if hasattr(library, name):
            return getattr(library, name)
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def _hand_out(release: releases.Release, origin: Origin, name: str) -> Any:
    """A class is watched from here on for overrides of private methods that nothing would call."""
    found = resolve(release, origin)
    if isinstance(found, type) and is_ours(found):
        callers = callers_in(release, origin.name) or callers_in(release, name)
        overrides.watch(found, release.name, callers)
    return found


def names_in(generation: int, module: str) -> list[str]:
    """Those of a module of Catalyst's, after those of the libraries that it exports whole."""
    libraries = _libraries(generation, module)
    foreign = (name for library in libraries for name in getattr(library, "__all__", dir(library)))
    return [*foreign, *_origins(generation, module)]


def served(generation: int, path: str) -> Any:
    """What `catalyst.{path}` is in the release in force."""
    release, (*parents, name) = releases.current(generation), path.split(".")
    module = "catalyst"
    for part in parents:
        is_module = table_of(generation).has_module(f"{module}.{part}")
        module = f"{module}.{part}" if is_module else look_up(release, module, part).path
    return look_up(release, module, name)


def served_function(generation: int, path: str) -> Callable[..., Any]:
    """`served`, cached for a function that every batch calls."""
    return _cached_function(releases.current(generation).name, generation, path)


@functools.cache
def _cached_function(release: str, generation: int, path: str) -> Callable[..., Any]:
    return served(generation, path)


def served_factories(generation: int, module: str) -> dict[str, Any]:
    """The public classes and functions of `catalyst.{module}` in the release in force."""
    release, path = releases.current(generation), f"catalyst.{module}"
    public = (name for name in names_in(generation, path) if not name.startswith("_"))
    members = {name: look_up(release, path, name) for name in public}
    return {
        name: member
        for name, member in members.items()
        if inspect.isclass(member) or inspect.isfunction(member)
    }


def served_metric(generation: int, name: str) -> Any:
    """A metric's function, class or helper, by its name alone."""
    return resolve(releases.current(generation), Origin("catalyst.metrics", name))
