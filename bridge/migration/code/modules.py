"""Finding the file behind an import as this process would, without running it."""

import ast
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Module:
    """A namespace package has no file, and a plain module no folders."""

    file: Path | None
    folders: tuple[Path, ...] = ()

    def child(self, name: str) -> "Module | None":
        if not name or name == "*":
            return None
        suffixes = (*importlib.machinery.EXTENSION_SUFFIXES, ".py")
        for folder in self.folders:
            if os.path.isfile(folder / name / "__init__.py"):
                return _package(folder / name)
            for file in (folder / f"{name}{suffix}" for suffix in suffixes):
                if os.path.isfile(file):
                    return Module(file)
        portions = tuple(folder / name for folder in self.folders if os.path.isdir(folder / name))
        return Module(None, portions) if portions else None


def find_chain(name: str) -> list[Module]:
    """The modules that `import a.b.c` runs, as far as they exist."""
    top, *rest = name.split(".")
    return _descend(_top_level(top), rest)


def places_of(name: str) -> list[Path]:
    """The folders of a top-level package, or a top-level module's file without its suffix."""
    module = _top_level(name) or Module(None)
    return (
        [module.file.with_suffix("")] if module.file and not module.folders else [*module.folders]
    )


def chain_from(file: Path, module: str | None, level: int) -> list[Module]:
    """Likewise for the module of a `from` import in a file."""
    if not level:
        return find_chain(module or "")
    if level > len(file.parents):
        return []
    return _descend(_package(file.parents[level - 1]), module.split(".") if module else [])


def imported_from(file: Path, statement: ast.ImportFrom) -> Module | None:
    chain = chain_from(file, statement.module, statement.level)
    parts = len(statement.module.split(".")) if statement.module else 0
    return chain[-1] if len(chain) == parts + bool(statement.level) else None


def _descend(module: Module | None, names: Iterable[str]) -> list[Module]:
    chain = []
    for name in (*names, ""):
        if module is None:
            break
        chain.append(module)
        module = module.child(name)
    return chain


def _package(folder: Path) -> Module:
    entry = folder / "__init__.py"
    return Module(entry if os.path.isfile(entry) else None, (folder,))


def _top_level(name: str) -> Module | None:
    if name in sys.modules:
        known = getattr(sys.modules[name], "__dict__", {})
        file, folders = known.get("__file__"), known.get("__path__")
    elif name and (spec := importlib.util.find_spec(name)):
        file, folders = spec.origin if spec.has_location else None, spec.submodule_search_locations
    else:
        return None
    return Module(
        Path(os.path.abspath(file)) if file else None,
        tuple(dict.fromkeys(Path(os.path.abspath(folder)) for folder in folders or ())),
    )
