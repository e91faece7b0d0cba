"""Which of the project's modules the new project needs."""

import ast
import contextlib
import importlib
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from bridge.migration.code.exports import listed_names
from bridge.migration.code.layout import Layout, is_clutter, is_environment, is_log_folder
from bridge.migration.code.modules import Module, chain_from, find_chain, imported_from
from bridge.migration.code.source import Source, SourceError


class Gathering:
    """The script, the expdir's files and the named modules, with all own modules they import."""

    def __init__(
        self, layout: Layout, modules: Iterable[str], texts: Iterable[str], script: Path | None
    ) -> None:
        self._layout = layout
        self.sources: dict[Path, Source] = {}
        self.compiled: set[Path] = set()
        self._import_roots: list[Path] = []
        if script is not None:
            self._add(script, is_needed=True, is_script=True)
        if layout.expdir is not None and (layout.expdir / "__init__.py").is_file():
            self._add(layout.expdir / "__init__.py", is_needed=True)
        for name in (*modules, *filter(None, map(_module_behind, texts))):
            for file in self._files_of(find_chain(name)):
                self._add(file, is_needed=True)
        # Where the expdir is the whole project, what nothing imports is an unrelated script.
        if layout.expdir is not None and not layout.expdir_holds_root:
            for file in _python_files(layout.expdir):
                self._add(file, is_needed=False)

    @property
    def search_path(self) -> list[str]:
        """In the order in which `fit` searches them."""
        expdir = self._layout.expdir
        home = self._layout.place(expdir) if expdir else None
        places = [self._layout.place(folder) for folder in self._import_roots]
        ordered = [home and home.parent, *sorted(places, key=lambda place: place != home)]
        return list(dict.fromkeys(str(place) for place in ordered if place and place.parts))

    def _add(self, first: Path, *, is_needed: bool, is_script: bool = False) -> None:
        waiting = [first]
        while waiting:
            file = waiting.pop()
            if file in self.sources or self._layout.place(file) is None:
                continue
            if file.suffix != ".py" and not (is_script and file == first):
                self.compiled.add(file)
                continue
            try:
                source = self.sources[file] = Source.read(file)
            except SourceError:
                if is_needed:
                    raise
            else:
                waiting += self._imported_by(source)

    def _files_of(self, chain: list[Module], *, is_absolute: bool = True) -> list[Path]:
        files = [module.file for module in chain if module.file and self._layout.place(module.file)]
        if files and is_absolute:
            top = chain[0]
            homes = [home for home in top.folders if files[0].is_relative_to(home)] or files[:1]
            if homes[0] != self._layout.expdir:
                self._import_roots.append(homes[0].parent)
        return files

    def _imported_by(self, source: Source) -> Iterator[Path]:
        for node in ast.walk(source.tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield from self._files_of(find_chain(alias.name))
            elif isinstance(node, ast.ImportFrom):
                chain = chain_from(source.path, node.module, node.level)
                chain += self._submodules(imported_from(source.path, node), node)
                yield from self._files_of(chain, is_absolute=not node.level)
            elif isinstance(node, ast.Call) and node.args:
                yield from self._imported_by_call(source, node)

    def _submodules(self, package: Module | None, statement: ast.ImportFrom) -> list[Module]:
        if package is None:
            return []
        names = [alias.name for alias in statement.names]
        if names == ["*"] and package.file and self._files_of([package], is_absolute=False):
            try:
                names = listed_names(Source.read(package.file)) or []
            except SourceError:
                return []  # reported when the package itself is added
        return [child for name in names if (child := package.child(name))]

    def _imported_by_call(self, source: Source, call: ast.Call) -> list[Path]:
        """A name that is computed, as in `f"models.{name}"`, may be any module of its package."""
        called = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
        literal = leading_literal(call.args[0])
        if called not in ("import_module", "__import__") or literal is None:
            return []
        is_whole = literal is call.args[0] and "{" not in str(literal.value)
        text = str(literal.value).partition("{")[0]
        name = text.lstrip(".") if is_whole else text.lstrip(".").rpartition(".")[0]
        level = len(text) - len(text.lstrip("."))
        chain = chain_from(source.path, name, level)
        if chain and not is_whole:
            chain += [
                Module(file) for home in chain[-1].folders for file in sorted(home.glob("*.py"))
            ]
        return self._files_of(chain, is_absolute=not level)


@contextlib.contextmanager
def search_path_of(script: Path | None, root: Path) -> Iterator[None]:
    """Imports are looked for as the script does: beside it, and in the folders that it adds."""
    earlier = sys.path[:]
    if script is not None:
        calls = (node for node in ast.walk(Source.read(script).tree) if isinstance(node, ast.Call))
        added = (
            str(argument.value)
            for call in calls
            if ast.unparse(call.func) in ("sys.path.append", "sys.path.insert")
            for argument in call.args[-1:]
            if isinstance(argument, ast.Constant)
        )
        folders = [base / text for text in added for base in (script.parent, root)]
        sys.path[:0] = [os.path.normpath(folder) for folder in (script.parent, *folders)]
        importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path[:] = earlier


def leading_literal(text: ast.expr) -> ast.Constant | None:
    """The string that a computed one starts with."""
    match text:
        case ast.Constant(value=str()):
            return text
        case ast.JoinedStr(values=[first, *_]) | ast.BinOp(left=first):
            return leading_literal(first)
        case ast.Call(func=ast.Attribute(value=first, attr="format")):
            return leading_literal(first)
    return None


def _module_behind(text: str) -> str | None:
    """A part may import what one of its arguments names, as in `transform: helpers.softmax`."""
    module, _, name = text.rpartition(".")
    return module if name in getattr(sys.modules.get(module), "__dict__", ()) else None


def _python_files(top: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(top):
        here = Path(folder)
        unwanted = (is_clutter, is_environment, is_log_folder)
        folders[:] = sorted(
            name for name in folders if not any(test(here / name) for test in unwanted)
        )
        paths = (here / name for name in sorted(files))
        yield from (path for path in paths if path.suffix == ".py" and not is_clutter(path))
