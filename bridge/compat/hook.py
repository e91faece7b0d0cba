"""The import hook that serves `catalyst` and `bridge.compat.vNN` from the name tables."""

import importlib
import importlib.abc
import importlib.machinery
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from bridge import releases
from bridge.base import overrides
from bridge.base.introspection import is_ours
from bridge.errors import BridgeError
from bridge.releases.calls import callers_in
from bridge.releases.names import Origin, table_of
from bridge.releases.serving import resolve

_refusal_of_runners: BridgeError | None = None


def _hand_out(release: releases.Release, origin: Origin, name: str) -> Any:
    served = resolve(release, origin)
    if isinstance(served, type) and is_ours(served):
        callers = callers_in(release, origin.name) or callers_in(release, name)
        overrides.watch(served, release.name, callers)
    return served


class _ServedModule(ModuleType):
    """A Catalyst module whose names are looked up when they are first asked for."""

    __finder: "_Finder"
    __path: str
    __names: dict[str, Origin]

    def _serve(self, finder: "_Finder") -> None:
        path = finder.catalyst_path(self.__name__)
        vars(self).update(
            _ServedModule__finder=finder,
            _ServedModule__path=path,
            _ServedModule__names=finder.table.names(path),
        )

    def __getattr__(self, name: str) -> Any:
        if "_ServedModule__finder" not in vars(self):
            raise AttributeError(name)
        if name == "__all__":
            return [name for name in self.__exported() if not name.startswith("_")]
        return self.__find(name)  # not kept, since another release may be installed later

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the submodule `accuracy` must not hide the function `accuracy`.
        is_submodule = getattr(value, "__name__", None) == f"{self.__name__}.{name}"
        if not (is_submodule and name in self.__names):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*self.__exported(), *(key for key in vars(self) if key.startswith("__"))})

    def __find(self, name: str) -> Any:
        finder = self.__finder
        if name == "__version__" and name in self.__names:
            return releases.current(finder.generation).name
        if origin := self.__names.get(name):
            if _refusal_of_runners and finder.root == "catalyst" and name.endswith("Runner"):
                raise _refusal_of_runners
            if origin.name:
                return _hand_out(releases.current(finder.generation), origin, name)
            return importlib.import_module(finder.served_path(origin.module))
        if finder.table.has_module(f"{self.__path}.{name}"):
            return importlib.import_module(f"{self.__name__}.{name}")
        if not name.startswith("__"):
            for library in self.__libraries():
                if hasattr(library, name):
                    return getattr(library, name)
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")

    def __libraries(self) -> list[ModuleType]:
        return [importlib.import_module(name) for name in self.__finder.table.starred(self.__path)]

    def __exported(self) -> list[str]:
        foreign = (getattr(library, "__all__", dir(library)) for library in self.__libraries())
        return [*(name for names in foreign for name in names), *self.__names]


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Serves one generation's modules under the package name `root`."""

    def __init__(self, root: str, generation: int) -> None:
        self.root = root
        self.generation = generation
        self.table = table_of(generation)

    def catalyst_path(self, served_path: str) -> str:
        return "catalyst" + served_path.removeprefix(self.root)

    def served_path(self, catalyst_path: str) -> str:
        return self.root + catalyst_path.removeprefix("catalyst")

    def owns(self, name: str) -> bool:
        return name == self.root or name.startswith(f"{self.root}.")

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if not self.owns(name) or not self.table.has_module(self.catalyst_path(name)):
            return None
        is_package = self.table.is_package(self.catalyst_path(name))
        return importlib.machinery.ModuleSpec(name, self, is_package=is_package)

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return _ServedModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        assert isinstance(module, _ServedModule)
        module._serve(self)


def install(release: releases.Release) -> None:
    """Make `import catalyst` give this release, in place of one installed earlier."""
    refuse_runners(None)
    imported = sys.modules.get("catalyst")
    if imported is not None and not isinstance(imported, _ServedModule):
        raise BridgeError(
            "the real `catalyst` package is already imported",
            fix="call bridge.install() before the first `import catalyst`",
        )
    earlier = [it for it in sys.meta_path if isinstance(it, _Finder) and it.root == "catalyst"]
    if releases.installed() == release and [it.generation for it in earlier] == [
        release.generation
    ]:
        return
    for finder in earlier:
        sys.meta_path.remove(finder)
        for name in [name for name in sys.modules if finder.owns(name)]:
            del sys.modules[name]
    releases.select(release)
    os.environ[releases.SPAWN_VARIABLE] = release.name
    if releases.SPAWN_PATH not in sys.path:
        sys.path.insert(1, releases.SPAWN_PATH)
    sys.meta_path.insert(0, _Finder("catalyst", release.generation))


def refuse_runners(refusal: BridgeError | None) -> None:
    """Until the next `install`. For a release that is no guess only as long as none is used."""
    global _refusal_of_runners
    _refusal_of_runners = refusal


def serve_in_place(name: str, generation: int) -> None:
    """Turn the module `name`, which is being imported, into a generation's top-level package."""
    finder = _Finder(name, generation)
    sys.meta_path.insert(0, finder)
    module = sys.modules[name]
    vars(module)["__path__"] = []
    module.__class__ = _ServedModule
    finder.exec_module(module)
