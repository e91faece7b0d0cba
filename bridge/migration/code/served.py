"""What a dotted name under `catalyst` is in the installed release."""

import contextlib
import importlib
import inspect
import sys
from types import ModuleType
from typing import Any

from bridge.config.registry import BaseRegistry
from bridge.errors import UnsupportedError

_ADDERS = ("add", "add_from_module", "late_add")


def is_catalyst(path: object) -> bool:
    return isinstance(path, str) and path.partition(".")[0] == "catalyst"


def look_up(path: object) -> Any:
    """None for what is not Catalyst's, or not in this release."""
    if not is_catalyst(path):
        return None
    found: Any = importlib.import_module("catalyst")
    try:
        for name in str(path).split(".")[1:]:
            found = getattr(found, name)
    except (AttributeError, ImportError, UnsupportedError):
        return None
    return found


def starred_names(module: str) -> list[str]:
    with contextlib.suppress(ImportError):
        return list(importlib.import_module(module).__all__)
    return []


def definition(path: str) -> str:
    """The path without the attributes of what it names: `dl.CallbackOrder.Metric` loses one."""
    parts = path.split(".")
    prefixes = (".".join(parts[:count]) for count in range(1, len(parts)))
    return next((it for it in prefixes if not isinstance(look_up(it), ModuleType)), path)


def library_home(path: str) -> tuple[str, str] | None:
    """The public module and name of a class or function that Catalyst only passed on."""
    found = look_up(path)
    if not (inspect.isclass(found) or inspect.isroutine(found)):
        return None
    parts = (getattr(found, "__module__", None) or "builtins").split(".")
    if parts[0] in ("bridge", "catalyst", "builtins"):
        return None
    name = found.__name__
    for module in (".".join(parts[:count]) for count in range(1, len(parts) + 1)):
        if getattr(sys.modules.get(module), "__dict__", {}).get(name) is found:
            return module, name
    return None


def adder(path: object) -> str | None:
    """The registry's method, if this is one that registers."""
    found = look_up(path)
    if inspect.ismethod(found) and isinstance(found.__self__, BaseRegistry):
        return found.__name__ if found.__name__ in _ADDERS else None
    return None


def is_registry(path: object) -> bool:
    return isinstance(look_up(path), BaseRegistry)


def touches_registry(path: str) -> bool:
    """Whether this is a registry, any part of one, or the module that holds them."""
    named = definition(path)
    is_module = isinstance(look_up(named), ModuleType) and "regist" in named.rpartition(".")[2]
    return is_module or is_registry(named) or adder(named) is not None


def finds_parts_by_name(path: str) -> bool:
    """Such a part, as `SequentialNet` is, may be handed a name that the user registered."""
    module = getattr(look_up(definition(path)), "__module__", None) or ""
    return module.endswith(".contrib.registered")
