"""What a project's own code may do that the config does not show. It is read, never run."""

import ast
import functools
import inspect
import os
import re
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from bridge.config.records import source_files
from bridge.config.text import read_text
from bridge.errors import ConfigError

_LIBRARIES = {"bridge", "catalyst", "torch", "lightning", "builtins", "abc", "typing"}
_KEPT_CONFIG = {"stages_config", "_stage_config", "_config"}
_READERS = {"get", "items", "keys", "values"}
_WRITERS = {"pop", "popitem", "update", "setdefault", "clear"}
_REGISTERS = re.compile(r"registry|\b[A-Z]+S\.add|add_from_module", re.IGNORECASE)
_IMPORTS_CATALYST = re.compile(r"(from|import) catalyst\b")
_EXTENDS_PATH = re.compile(r"sys\.path|sys\.modules|addsitedir|chdir")


def is_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


class OwnCode:
    """Sources are read only once there is a mistake to weigh, so a clean run pays nothing."""

    def __init__(
        self,
        classes: Iterable[Any] = (),
        roots: Iterable[Path] = (),
        installed: Iterable[Path] = (),
    ) -> None:
        """`classes` are those that read the config; `roots` are files or folders of the project.

        What is `installed` may be any library, so it counts only where it registers with Catalyst.
        """
        bases = (base for it in classes for base in getattr(it, "__mro__", ()))
        self._classes = [it for it in bases if not is_library(it.__module__)]
        self._roots, self._installed = list(roots), list(installed)

    def overrides(self, names: Collection[str]) -> list[Any]:
        return [vars(it)[name] for it in self._classes for name in names if name in vars(it)]

    @functools.cached_property
    def may_edit_config(self) -> bool:
        """Only a class of the project's own is handed the config."""
        return bool(self._classes) and (
            self._is_opaque or any(map(self._edits_config, self._trees))
        )

    @functools.cached_property
    def may_add_loaders(self) -> bool:
        """Or metrics under a name of its own, beside those of the loaders."""
        names = ("loaders", "epoch_metrics")
        return self._is_opaque or any(_escapes(it, names, ()) for it in self._trees)

    def may_register(self, name: str) -> bool:
        """Code that has yet to run may add a name that its source holds, or any import path."""
        if self._is_extended_by_installed:
            return True
        if "." in name and not is_library(name) and _EXTENDS_PATH.search(self._yet_to_run):
            return True
        if not _REGISTERS.search(self._yet_to_run):
            return False
        word = re.compile(rf"\b{re.escape(name.partition('.')[0])}\b")
        in_bulk = "add_from_module" in self._yet_to_run
        return in_bulk or any(map(word.search, self._texts.values()))

    def mentions(self, text: str) -> bool:
        return any(text in it for it in self._texts.values())

    def _edits_config(self, tree: ast.AST) -> bool:
        if _escapes(tree, _KEPT_CONFIG, ()):
            return True
        own = {it.__name__ for it in self._classes}
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef) and _writes(node) and _uses(node, _KEPT_CONFIG):
                return True
            for method in node.body if isinstance(node, ast.ClassDef) and node.name in own else ():
                if isinstance(method, ast.FunctionDef) and method.name == "__init__":
                    given = [it.arg for it in ast.walk(method.args) if isinstance(it, ast.arg)]
                    names = [it for it in given if re.search("conf|cfg|args", it)] or given[1:2]
                    if _writes(method) or _escapes(method, (), names):
                        return True
        return False

    @functools.cached_property
    def _is_extended_by_installed(self) -> bool:
        texts = _read(it for root in self._installed for it in _python_files(root)).values()
        return any(_IMPORTS_CATALYST.search(it) and _REGISTERS.search(it) for it in texts)

    @functools.cached_property
    def _files_of_classes(self) -> list[str | None]:
        modules = (sys.modules.get(it.__module__) for it in self._classes)
        return [getattr(it, "__file__", None) for it in modules]

    @property
    def _is_opaque(self) -> bool:
        return None in self._files_of_classes

    @functools.cached_property
    def _texts(self) -> dict[Path, str]:
        files = [it for root in self._roots for it in _python_files(root)]
        files += [Path(it) for it in self._files_of_classes if it]
        return _read(files)

    @functools.cached_property
    def _trees(self) -> list[ast.AST]:
        trees: list[ast.AST] = []
        for text in self._texts.values():
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    trees.append(ast.parse(text))
            except (SyntaxError, ValueError, RecursionError):
                continue
        return trees

    @functools.cached_property
    def _yet_to_run(self) -> str:
        """The files that are not imported, and the indented lines of those that are."""
        modules = filter(inspect.ismodule, list(sys.modules.values()))
        files = filter(None, (vars(it).get("__file__") for it in modules))
        names = {it.name for it in self._texts}  # to resolve all of torch's files would be slow
        imported = {
            Path(it).resolve()
            for it in files
            if os.path.basename(it) in names or os.path.islink(it)
        }
        return "\n".join(
            line
            for file, text in self._texts.items()
            for line in text.splitlines()
            if file not in imported or line[:1].isspace()
        )


def _python_files(root: Path) -> Iterator[Path]:
    return (
        (it for it in source_files(root) if it.suffix == ".py") if root.is_dir() else iter([root])
    )


def _read(files: Iterable[Path]) -> dict[Path, str]:
    texts = {}
    for file in {it.resolve() for it in files}:
        try:
            texts[file] = read_text(file)
        except ConfigError:
            continue
    return texts


def _uses(tree: ast.AST, attributes: Collection[str]) -> bool:
    return any(isinstance(it, ast.Attribute) and it.attr in attributes for it in ast.walk(tree))


def _writes(tree: ast.AST) -> bool:
    """It changes some mapping."""
    subscripts = (it for it in ast.walk(tree) if isinstance(it, ast.Subscript))
    return any(not isinstance(it.ctx, ast.Load) for it in subscripts) or _uses(tree, _WRITERS)


def _escapes(tree: ast.AST, attributes: Collection[str], variables: Collection[str]) -> bool:
    """One of these is used other than by reading an entry, or handing it to a base's `__init__`."""
    harmless: set[ast.AST] = set()
    for node in ast.walk(tree):  # parents come first
        if (isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load)) or (
            isinstance(node, ast.Attribute) and node.attr in _READERS
        ):
            harmless.add(node.value)
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "__init__":
            harmless.update(getattr(it, "value", it) for it in node.keywords)
            harmless.update(it.value if isinstance(it, ast.Starred) else it for it in node.args)
        is_attribute = isinstance(node, ast.Attribute) and node.attr in attributes
        is_variable = isinstance(node, ast.Name) and node.id in variables
        if (is_attribute or is_variable) and node not in harmless:
            return True
    return False
