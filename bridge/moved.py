"""Where the definitions are that stored files name by an earlier module.

A pickle, such as that of `torch.save(model)`, names each class by the module that it had then.
`moved.json` has, for each module that is gone, its names by the module that has them now; one that
was renamed is written `Old=New`. The rest of `bridge.faces` is in `bridge.generations`.
"""

import contextlib
import functools
import importlib
import importlib.abc
import importlib.machinery
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

_OLD_PACKAGE, _NEW_PACKAGE = "bridge.faces", "bridge.generations"


@functools.cache
def _moves() -> dict[str, dict[str, str]]:
    return json.loads(Path(__file__).with_suffix(".json").read_bytes())


def _is_gone(module: str) -> bool:
    is_ours = module.startswith("bridge.")
    return is_ours and (f"{module}.".startswith(f"{_OLD_PACKAGE}.") or module in _moves())


def present_name(module: str, name: str) -> tuple[str, str]:
    """The module and the name that a stored definition has now."""
    if not _is_gone(module):
        return module, name
    for successor, words in _moves().get(module, {}).items():
        for old, _, new in (word.partition("=") for word in words.split()):
            if old == name:
                return successor, new or old
    return module.replace(_OLD_PACKAGE, _NEW_PACKAGE, 1), name


class _EarlierModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        module, attribute = present_name(self.__name__, name)
        if module != self.__name__ and not name.startswith("__"):
            with contextlib.suppress(ModuleNotFoundError):
                return getattr(importlib.import_module(module), attribute)
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if not _is_gone(name):
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return _EarlierModule(spec.name)

    def exec_module(self, module: ModuleType) -> None: ...


def serve_earlier_modules() -> None:
    # First, or the bytecode that an upgrade has left would pass for a namespace package.
    sys.meta_path.insert(0, _Finder())
