"""Factories by name: what the registries of all generations have in common."""

import inspect
import sys
from collections.abc import Callable, Iterator, MutableMapping
from types import ModuleType
from typing import Any

from bridge.config.build_errors import RegistryException
from bridge.config.calling import ComponentError
from bridge.errors import suggest
from bridge.libraries.prefixes import advice_for_prefixed
from bridge.notices import notify


class RegistryError(ComponentError, LookupError, RegistryException):
    """A name that is not registered, or cannot be."""


class BaseRegistry(MutableMapping[str, Any]):
    """A registry in which the user's names win over the built-in ones, which load lazily."""

    def __init__(self, built_in: Callable[[], dict[str, Any]] = dict) -> None:
        self._factories: dict[str, Any] = {}
        self._late_add_callbacks: list[Callable[[Any], None]] = []
        self._load_built_in = built_in
        self._built_in: dict[str, Any] | None = None

    def add(
        self, factory: Any = None, *factories: Any, name: str | None = None, **named: Any
    ) -> Any:
        """Register factories under their own names or the given ones. Works as a decorator."""
        if factories and name is not None:
            raise RegistryError("one name cannot serve several factories")
        for added in () if factory is None else (factory, *factories):
            named[self._get_factory_name(added, name)] = added
        if not named:
            notify("nothing was given to register")
        for key, added in named.items():
            if not _may_replace(self._factories.get(key, added), added):
                raise RegistryError(
                    f"`{key}` is registered already, as {self._factories[key]!r}",
                    fix="give the second one another `name=`",
                )
        self._factories.update(named)
        return factory

    @staticmethod
    def _get_factory_name(f: Any, provided_name: str | None = None) -> str:
        name = provided_name or getattr(f, "__name__", "<lambda>")
        if name == "<lambda>":
            raise RegistryError(f"{f!r} has no name of its own", fix="pass `name=`")
        return name

    def late_add(self, cb: Callable[[Any], None]) -> None:
        """Call `cb(registry)` before the next look-up."""
        self._late_add_callbacks.append(cb)

    def add_from_module(
        self, module: ModuleType, prefix: str | list[str] | None = None, ignore_all: bool = False
    ) -> None:
        """Register a module's classes and functions, under each prefix."""
        prefixes = prefix if isinstance(prefix, list) else [prefix or ""]
        for name, factory in factories_in(module, ignore_all=ignore_all).items():
            for start in prefixes:
                self.add(factory, name=start + name)

    def get(self, name: str | None) -> Any:  # type: ignore[override]
        if name is None:
            return None
        self._do_late_add()
        if isinstance(name, str) and name in self._factories:
            return self._factories[name]
        if isinstance(name, str) and name in self._built_ins():
            return self._built_ins()[name]
        return self._missing(name)

    def get_if_str(self, obj: Any) -> Any:
        return self.get(obj) if isinstance(obj, str) else obj

    def all(self) -> list[str]:
        self._do_late_add()
        return list({**self._built_ins(), **self._factories})

    def is_registered(self, name: str) -> bool:
        self._do_late_add()
        return name in self._factories or name in self._built_ins()

    def added(self) -> list[str]:
        """Return the names that are not built in."""
        self._do_late_add()
        return list(self._factories)

    def _missing(self, name: str) -> Any:
        raise RegistryError(
            f"nothing is registered as `{name}`",
            fix=advice_for_prefixed(str(name)) or suggest(name, self.all()),
            component=name,
        )

    def _built_ins(self) -> dict[str, Any]:
        if self._built_in is None:
            self._built_in = self._load_built_in()
        return self._built_in

    def _do_late_add(self) -> None:
        while self._late_add_callbacks:
            self._late_add_callbacks.pop(0)(self)

    def __getitem__(self, name: str) -> Any:
        return self.get(name)

    def __setitem__(self, name: str, factory: Any) -> None:
        self.add(factory, name=name)

    def __delitem__(self, name: str) -> None:
        if self._factories.pop(name, None) is None:
            del self._built_ins()[name]

    def __contains__(self, name: object) -> bool:
        return name in self.all()

    def __iter__(self) -> Iterator[str]:
        return iter(self.all())

    def __len__(self) -> int:
        return len(self.all())

    def __repr__(self) -> str:
        return repr(self.all())


def factories_in(module: ModuleType, *, ignore_all: bool = False) -> dict[str, Any]:
    names = list(vars(module)) if ignore_all else getattr(module, "__all__", list(vars(module)))
    members = {name: getattr(module, name, None) for name in names}
    return {
        name: member
        for name, member in members.items()
        if inspect.isclass(member) or inspect.isfunction(member)
    }


def _may_replace(old: Any, new: Any) -> bool:
    """Whether `new` is the same factory, or the old one's module was run again or unloaded."""
    if old == new:
        return True
    name = getattr(old, "__qualname__", "<")
    if not name.isidentifier():
        return False
    if (old.__module__, name) == (getattr(new, "__module__", ""), getattr(new, "__qualname__", "")):
        return True
    return getattr(sys.modules.get(old.__module__), name, None) is not old
