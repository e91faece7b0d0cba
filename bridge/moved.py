"""Where the definitions are that stored files name by an earlier module.

A pickle, such as that of `torch.save(model)`, names each class by the module that it had then.
"""

import importlib
import importlib.abc
import importlib.machinery
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

_MODULES = {
    "bridge.faces": "bridge.generations",
    "bridge.runtime.tables": "bridge.runtime.loggers.tables",
}
"""A package stands for all that is in it."""

_DEFINITIONS: dict[str, str] = {}
"""Those that are not in their module's successor."""


def _successor(module: str) -> str | None:
    for old in sorted(_MODULES, key=len, reverse=True):
        if module == old or module.startswith(f"{old}."):
            return _MODULES[old] + module.removeprefix(old)
    return None


def present_name(module: str, name: str) -> tuple[str, str]:
    """The module and the name that a stored definition has now."""
    if moved := _DEFINITIONS.get(f"{module}.{name}"):
        module, _, name = moved.rpartition(".")
        return module, name
    return _successor(module) or module, name


class _EarlierModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        module, name = present_name(self.__name__, name)
        try:
            return getattr(importlib.import_module(module), name)
        except ModuleNotFoundError as error:
            raise AttributeError(f"bridge has no `{self.__name__}.{name}`") from error


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if _successor(name) is None:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return _EarlierModule(spec.name)

    def exec_module(self, module: ModuleType) -> None: ...


def serve_earlier_modules() -> None:
    # First, or the bytecode that an upgrade has left would pass for a namespace package.
    sys.meta_path.insert(0, _Finder())
