"""What a dotted path under `catalyst` or `bridge` is in one release."""

import contextlib
import functools
import importlib
import inspect
import sys
from types import ModuleType
from typing import Any

from bridge.config.registry import BaseRegistry
from bridge.errors import UnsupportedError
from bridge.releases import Release, serving
from bridge.releases.names import Origin, table_of

_ADDERS = ("add", "add_from_module", "late_add")


def is_catalyst(path: object) -> bool:
    return isinstance(path, str) and path.partition(".")[0] == "catalyst"


def needs_bridge(path: object) -> bool:
    return isinstance(path, str) and path.partition(".")[0] in ("catalyst", "bridge")


class Served:
    """Paths are spelled with `catalyst`, also where the code has `compat`."""

    def __init__(self, release: Release) -> None:
        self.release = release
        self.compat = f"bridge.compat.v{release.generation}"
        self._table = table_of(release.generation)
        self._origins = functools.cache(self._table.names)
        self._found: dict[str, Any] = {"catalyst": serving.Submodule("catalyst")}

    def canonical(self, path: str) -> str:
        is_compat = f"{path}.".startswith(f"{self.compat}.")
        return "catalyst" + path.removeprefix(self.compat) if is_compat else path

    def look_up(self, path: object) -> Any:
        """None for what is another library's, or not in this release."""
        if not (isinstance(path, str) and needs_bridge(path)):
            return None
        if path not in self._found:
            self._found[path] = None
            with contextlib.suppress(AttributeError, ImportError, UnsupportedError):
                self._found[path] = self._find(path)
        return self._found[path]

    def is_module(self, path: str) -> bool:
        return isinstance(self.look_up(path), serving.Submodule | ModuleType)

    def definition(self, path: str) -> str:
        """Without the attributes of what it names: `dl.CallbackOrder.Metric` loses one."""
        parent, _, name = path.rpartition(".")
        is_whole = not parent or self.is_module(parent) or self._module_with(parent, name)
        return path if is_whole else self.definition(parent)

    def origin(self, path: str) -> Origin | None:
        """Where Catalyst defined it, and under which name."""
        parent, _, name = path.rpartition(".")
        module = self._module_with(parent, name)
        return self._origins(module).get(name) if module else None

    def starred_names(self, path: str) -> list[str]:
        module = serving.Submodule(path) if self._table.has_module(path) else self.look_up(path)
        if isinstance(module, serving.Submodule):
            names = serving.names_in(self.release.generation, module.path)
        else:
            names = getattr(module, "__all__", dir(module))
        return [name for name in names if not name.startswith("_")]

    def library_home(self, path: str) -> str | None:
        """The public path of a class, function or module that Catalyst only passed on."""
        found = self.look_up(path)
        if inspect.ismodule(found):
            *parts, name = found.__name__.split(".")
        elif inspect.isclass(found) or inspect.isroutine(found):
            parts, name = (found.__module__ or "builtins").split("."), found.__name__
        else:
            return None
        if not parts or parts[0] in ("bridge", "catalyst", "builtins"):
            return None
        for module in (".".join(parts[:count]) for count in range(1, len(parts) + 1)):
            if getattr(sys.modules.get(module), "__dict__", {}).get(name) is found:
                return f"{module}.{name}"
        return None

    def adder(self, path: object) -> str | None:
        """The registry's method, if this is one that registers."""
        found = self.look_up(path)
        if inspect.ismethod(found) and isinstance(found.__self__, BaseRegistry):
            return found.__name__ if found.__name__ in _ADDERS else None
        return None

    def is_registry(self, path: object) -> bool:
        return isinstance(self.look_up(path), BaseRegistry)

    def touches_registry(self, path: str) -> bool:
        """Whether this is a registry, any part of one, or the module that holds them."""
        named = self.definition(path)
        is_module = self.is_module(named) and "regist" in named.rpartition(".")[2]
        return is_module or self.is_registry(named) or self.adder(named) is not None

    def finds_parts_by_name(self, path: str) -> bool:
        """Such a part, as `SequentialNet` is, may be handed a name that the user registered."""
        found = self.look_up(self.definition(path))
        module = getattr(found, "__module__", None) or ""
        return module.endswith(".contrib.registered")

    def registers_parts(self, path: str) -> bool:
        """Whether it leads to a registry that such a part reads. From 21.x, one holds all kinds."""
        found = self.look_up(path)
        registry = found.__self__ if self.adder(path) else found
        kind = getattr(registry, "_name_key", None)
        return isinstance(registry, BaseRegistry) and kind in (None, "module", "optimizer")

    def _module_with(self, parent: str, name: str) -> str | None:
        """`metrics.auc` is a function, and also the module in `metrics.auc.binary_auc`."""
        generation, found = self.release.generation, self.look_up(parent)
        if self._table.has_module(parent) and (
            serving.defines(generation, parent, name) or self._table.has_module(f"{parent}.{name}")
        ):
            return parent
        return found.path if isinstance(found, serving.Submodule) else None

    def _find(self, path: str) -> Any:
        parent, _, name = path.rpartition(".")
        if path == "catalyst.__version__":
            return self.release.name
        if module := self._module_with(parent, name):
            return serving.look_up(self.release, module, name)
        owner = self.look_up(parent)
        if not parent or (inspect.ismodule(owner) and not hasattr(owner, name)):
            return importlib.import_module(path)
        return getattr(owner, name) if owner is not None else None
