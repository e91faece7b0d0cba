"""What the source files of the installed libraries show, without importing them.

A library may have more than its source shows, so what is not seen here is for `probe` to decide.
"""

import ast
import functools
import importlib.machinery
import inspect
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from bridge.checking.arguments import signature_of
from bridge.checking.sources import Source

_SUFFIXES = (".py", ".pyi", *importlib.machinery.EXTENSION_SUFFIXES)


class Seen(NamedTuple):
    """A module, or with `node` something in it. Without `file`, nothing more is known of it."""

    file: Path | None = None
    node: ast.AST | None = None


class Installed:
    def __init__(self, search_path: Sequence[str]) -> None:
        self.search_path = list(search_path)
        self.top_level = functools.cache(self._top_level)
        self.look_up = functools.cache(self._look_up)
        self._origin = functools.cache(self._find_origin)
        self._holds_distributions = functools.cache(
            lambda folder: any(Path(folder).glob("*.*-info"))
        )
        self.may_fail_to_import = functools.cache(self._may_fail_to_import)

    def _may_fail_to_import(self, library: str) -> bool:
        """Code that no package installed may be the user's, so it needs a cause in its source."""
        if (file := self.top_level(library)) is None or library in sys.stdlib_module_names:
            return False
        folder = file.parents[file.name.startswith("__init__.")]
        if self._holds_distributions(folder):
            return True
        if file.suffix != ".py":
            return False
        if (tree := _parse(file)) is None:
            return True
        source = Source(file, tree)
        names = [name for node, name, _, _ in source.imports if source.always_runs(node)]
        return any(isinstance(node, ast.Raise) for node in tree.body) or any(
            self._lacks(name.removesuffix(".*")) for name in names
        )

    def _lacks(self, name: str) -> bool:
        library = name.partition(".")[0]
        if library in ("", "catalyst", "bridge", *sys.builtin_module_names):
            return False
        return self.top_level(library) is None or isinstance(self.look_up(name), str)

    def _top_level(self, name: str) -> Path | None:
        files = (_module_in(Path(folder), name) for folder in self.search_path)
        return min(filter(None, files), key=Path.is_dir, default=None)

    def _look_up(self, dotted_name: str, modules: int = 1) -> Seen | str:
        """Return what is seen, or else the name up to its first part that is not.

        The first `modules` parts must be modules, as in an import.
        """
        parts = dotted_name.split(".")
        seen: Seen | None = Seen(self.top_level(parts[0]))
        for count, part in enumerate(parts[1:], 1):
            assert seen is not None
            if seen.file is None or seen.node or (count >= modules and part.startswith("__")):
                return Seen()
            seen = _submodule(seen.file, part) if count < modules else self._member(seen.file, part)
            if seen is None:
                loaded = sys.modules.get(".".join(parts[:count]))
                is_standard = parts[0] in sys.stdlib_module_names and hasattr(loaded, part)
                return Seen() if is_standard else ".".join(parts[: count + 1])
        return seen or Seen()

    def signature(self, seen: Seen) -> inspect.Signature | None:
        """That of a function, or of the constructor that a class has or inherits from one base."""
        if isinstance(seen.node, ast.FunctionDef):
            return signature_of(seen.node.args)
        if not isinstance(seen.node, ast.ClassDef) or seen.file is None:
            return None
        for member in reversed(seen.node.body):
            if isinstance(member, ast.FunctionDef) and member.name == "__init__":
                return signature_of(member.args, is_method=True)
        match seen.node.bases:
            case [ast.Name(name)] if name != seen.node.name and not seen.node.decorator_list:
                return self.signature(self._member(seen.file, name) or Seen())
        return None

    def _member(
        self, file: Path, name: str, visited: set[tuple[Path, str]] | None = None
    ) -> Seen | None:
        visited = set() if visited is None else visited
        if (file, name) in visited:
            return _submodule(file, name)
        visited.add((file, name))
        if file.suffix == ".py" and (name in _text(file) or "import *" in _text(file)):
            bindings = _bindings(file)
            if name in bindings:
                return self._follow(file, *bindings[name][-1], visited)
            for statement, _ in reversed(bindings.get("*", ())):
                other = self._origin(file, statement)
                seen = other and _exports(other, name) and self._member(other, name, visited)
                if seen and not (seen.file and seen.node is None):
                    return seen
        stub = _text(file.with_name(f"{file.name.partition('.')[0]}.pyi"))
        is_in_stub = name in stub and re.search(rf"\b{name}\b", stub)
        return _submodule(file, name) or (Seen() if is_in_stub else None)

    def _follow(
        self, file: Path, statement: ast.AST, name: str, visited: set[tuple[Path, str]]
    ) -> Seen:
        if isinstance(statement, ast.ImportFrom):
            other = self._origin(file, statement)
            return (other and self._member(other, name, visited)) or Seen()
        if isinstance(statement, ast.Import):
            return _submodule(file, name) or Seen()
        return Seen(file, statement)

    def _find_origin(self, file: Path, statement: ast.AST) -> Path | None:
        assert isinstance(statement, ast.ImportFrom)
        parts = statement.module.split(".") if statement.module else []
        found: Path | None
        if statement.level:
            found = file.parents[min(statement.level, len(file.parents)) - 1] / "__init__.py"
        else:
            found = self.top_level(parts.pop(0))
        for part in parts:
            found = found and (_submodule(found, part) or Seen()).file
        return found


def _module_in(folder: Path, name: str) -> Path | None:
    """A namespace package is its folder."""
    files = (folder / f"{stem}{end}" for stem in (f"{name}/__init__", name) for end in _SUFFIXES)
    try:
        return next(
            filter(Path.is_file, files), folder / name if (folder / name).is_dir() else None
        )
    except OSError:
        return None


def _submodule(file: Path, name: str) -> Seen | None:
    folder = file.parent if file.name.startswith("__init__.") else file
    found = _module_in(folder, name) if folder.is_dir() else None
    return Seen(found) if found else None


@functools.cache
def _text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def _exports(file: Path, name: str) -> bool:
    return (listed := _listed(file)) is None or name in listed


@functools.cache
def _listed(file: Path) -> list[str] | None:
    """The names in `__all__`, if that is one plain list."""
    _, *after = _text(file).split("__all__")
    listed = re.match(r" = \[([^]*]*)\]\n", after[0]) if len(after) == 1 else None
    return re.findall(r"\w+", listed[1]) if listed else None


def _parse(file: Path) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(_text(file))
    except (SyntaxError, ValueError):
        return None


@functools.cache
def _bindings(file: Path) -> dict[str, list[tuple[ast.AST, str]]]:
    """Each global name's statements, with the name that an import gives it from."""
    found: dict[str, list[tuple[ast.AST, str]]] = {}
    for node in _outside_definitions(_parse(file) or ast.Module([], [])):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                name = alias.name.partition(".")[0]
                found.setdefault(alias.asname or name, []).append((node, name))
        elif isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            found.setdefault(node.name, []).append((node, node.name))
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            found.setdefault(node.id, []).append((node, node.id))
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Del):
            found.pop(node.id, None)
    return found


def _outside_definitions(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            yield from _outside_definitions(child)
