"""Checks the import paths in a config without importing them.

A module may seed or draw random numbers on import, so an early import would change the run.
"""

import importlib.util
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from bridge.config.preflight.own_code import is_library
from bridge.config.text import read_text
from bridge.config.values import Fault
from bridge.errors import suggest

_OPEN_ENDED = re.compile(
    r"import \*|__getattr__|globals\(|locals\(|vars\(|setattr|exec\(|\.modules"
)
_DEFINITION = re.compile(r"^(?:class|def) (\w+)", re.MULTILINE)


@dataclass(frozen=True)
class Unimported:
    """The first module of a dotted name that is not yet imported, and the rest of the name."""

    location: Path | None
    rest: list[str]

    def fault(self, dotted_name: str) -> Fault | None:
        """Return a fault if the module's source never mentions the name, and cannot generate it."""
        place, rest = self.location, self.rest
        while place is not None and place.is_dir() and rest:
            inner = (place / rest[0], place / f"{rest[0]}.py")
            place, rest = next(filter(Path.exists, inner), None), rest[1:]
        if place is None or place.suffix != ".py" or not rest:
            return None
        text = read_text(place)
        if _OPEN_ENDED.search(text) or re.search(rf"\b{re.escape(rest[0])}\b", text):
            return None
        fix = suggest(rest[0], _DEFINITION.findall(text))
        return Fault(f"`{dotted_name}` cannot be found", fix)


def unimported(dotted_name: str) -> Unimported | None:
    """Return the first module that a look-up would import, or None if none is the project's."""
    parts = dotted_name.split(".")
    if is_library(dotted_name) or not all(parts):
        return None
    for count in range(1, len(parts) + 1):
        module = ".".join(parts[:count])
        if module not in sys.modules:
            parent = sys.modules.get(module.rpartition(".")[0])
            has_submodules = count == 1 or hasattr(parent, "__path__")
            spec = importlib.util.find_spec(module) if has_submodules else None
            if spec is None:
                return None
            location = next(iter(spec.submodule_search_locations or ()), spec.origin)
            return Unimported(Path(location) if location else None, parts[count:])
    return None


def installed_root(dotted_name: str) -> Path | None:
    """Return the installed file or package that a name starts in, if it is not yet imported."""
    top = dotted_name.partition(".")[0]
    if project_root(top) or top in sys.stdlib_module_names or not top.isidentifier():
        return None
    module = unimported(top)
    return module.location if module else None


def project_root(dotted_name: str) -> Path | None:
    """Return the project's own file or package that a dotted name starts in."""
    top = dotted_name.partition(".")[0]
    candidates = [] if is_library(top) or not top.isidentifier() else [Path(top), Path(f"{top}.py")]
    return next(filter(Path.exists, candidates), None)
