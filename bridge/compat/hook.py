"""The import hook that serves `catalyst` and `bridge.compat.vNN` from the name tables."""

import importlib
import importlib.abc
import importlib.machinery
import os
import sys
from collections.abc import Sequence
from types import CodeType, ModuleType
from typing import Any

from bridge import releases
from bridge.compat import entry_points
from bridge.errors import BridgeError
from bridge.libraries.adapting import adapt_libraries
from bridge.releases import serving
from bridge.releases.names import table_of
from bridge.settings import run_settings


class _ServedModule(ModuleType):
    """A Catalyst module whose names are looked up when they are first asked for."""

    __finder: "_Finder"
    __path: str

    def _serve(self, finder: "_Finder") -> None:
        path = finder.catalyst_path(self.__name__)
        vars(self).update(_ServedModule__finder=finder, _ServedModule__path=path)

    def __getattr__(self, name: str) -> Any:
        if "_ServedModule__finder" not in vars(self):
            raise AttributeError(name)
        if name == "__all__":
            return [name for name in self.__exported() if not name.startswith("_")]
        return self.__find(name)  # not kept, since another release may be installed later

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the submodule `accuracy` must not hide the function `accuracy`.
        is_submodule = getattr(value, "__name__", None) == f"{self.__name__}.{name}"
        if not (is_submodule and self.__defines(name)):
            super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        """cloudpickle, which sends functions to joblib's workers, knows only plain modules."""
        return importlib.import_module, (self.__name__,)

    def __dir__(self) -> list[str]:
        return sorted({*self.__exported(), *(key for key in vars(self) if key.startswith("__"))})

    def __find(self, name: str) -> Any:
        finder = self.__finder
        if name == "__version__" and self.__defines(name):
            return releases.current(finder.generation).name
        is_runner = name.endswith("Runner") and self.__defines(name)
        if run_settings.refusal_of_runners and finder.root == "catalyst" and is_runner:
            raise run_settings.refusal_of_runners
        found = serving.look_up(releases.current(finder.generation), self.__path, name)
        if isinstance(found, serving.Submodule):
            return importlib.import_module(finder.served_path(found.path))
        return found

    def __defines(self, name: str) -> bool:
        return serving.defines(self.__finder.generation, self.__path, name)

    def __exported(self) -> list[str]:
        return serving.names_in(self.__finder.generation, self.__path)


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
        origin = entry_points.__file__ if entry_points.is_program(name) else None
        return importlib.machinery.ModuleSpec(name, self, origin=origin, is_package=is_package)

    def get_code(self, name: str) -> CodeType:
        """What `python -m` runs. A process that is spawned from it runs this under another name."""
        source = (
            "from bridge.compat.entry_points import run_as_main\n"
            "from bridge.releases import current\n"
            f"if __name__ == '__main__': run_as_main({name!r}, current({self.generation}))"
        )
        return compile(source, f"<{name}>", "exec")

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return _ServedModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        assert isinstance(module, _ServedModule)
        module._serve(self)


def install(release: releases.Release) -> None:
    """Make `import catalyst` give this release, in place of one installed earlier."""
    refuse_runners(None)
    adapt_libraries()
    imported = sys.modules.get("catalyst")
    if imported is not None and not isinstance(imported, _ServedModule):
        raise BridgeError(
            "the real `catalyst` package is already imported",
            fix="call bridge.install() before the first `import catalyst`",
        )
    earlier = [
        finder
        for finder in sys.meta_path
        if isinstance(finder, _Finder) and finder.root == "catalyst"
    ]
    generations = [finder.generation for finder in earlier]
    if releases.installed() == release and generations == [release.generation]:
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
    run_settings.refusal_of_runners = refusal


def serve_in_place(name: str, generation: int) -> None:
    """Turn the module `name`, which is being imported, into a generation's top-level package."""
    finder = _Finder(name, generation)
    sys.meta_path.insert(0, finder)
    module = sys.modules[name]
    vars(module)["__path__"] = []
    module.__class__ = _ServedModule
    finder.exec_module(module)
