"""Runs a function as soon as a module has been imported, without importing it."""

import importlib.abc
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _ImportWatcher(importlib.abc.MetaPathFinder):
    def __init__(self, name: str, act: Callable[[], None]) -> None:
        self._name, self._act = name, act
        self._is_looking = False

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if name != self._name or self._is_looking:
            return None
        self._is_looking = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_looking = False
        if spec is not None and spec.loader is not None:
            self._act_after(spec.loader)
        return spec

    def _act_after(self, loader: importlib.abc.Loader) -> None:
        execute = loader.exec_module

        def execute_and_act(module: ModuleType) -> None:
            vars(loader).pop("exec_module", None)  # two watchers may wait for one module
            execute(module)
            sys.meta_path.remove(self)
            self._act()

        vars(loader)["exec_module"] = execute_and_act


def when_imported(name: str, act: Callable[[], None]) -> None:
    """Call `act` right after the module's first import, or now if it is imported already."""
    if name in sys.modules:
        act()
    else:
        sys.meta_path.insert(0, _ImportWatcher(name, act))
