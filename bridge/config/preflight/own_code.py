"""Reads a project's source, without running it, for what it may do that the config hides."""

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
    """A project's source, read only when there is a mistake to judge, so clean runs are fast."""

    def __init__(
        self,
        classes: Iterable[Any] = (),
        roots: Iterable[Path] = (),
        installed: Iterable[Path] = (),
    ) -> None:
        """`classes` read the config, and `roots` are the project's files or folders.

        `installed` may be any libraries, so they count only if they register with Catalyst.
        """
        bases = (base for kind in classes for base in getattr(kind, "__mro__", ()))
        self._classes = [base for base in bases if not is_library(base.__module__)]
        self._roots, self._installed = list(roots), list(installed)

    def overrides(self, names: Collection[str]) -> list[Any]:
        return [vars(base)[name] for base in self._classes for name in names if name in vars(base)]

    @functools.cached_property
    def may_edit_config(self) -> bool:
        """Whether the project may change the config, which only its own classes are given."""
        return bool(self._classes) and (
            self._is_opaque or any(map(self._edits_config, self._trees))
        )

    @functools.cached_property
    def may_add_loaders(self) -> bool:
        """Whether the project may add loaders, or epoch metrics under a name of its own."""
        names = ("loaders", "epoch_metrics")
        return self._is_opaque or any(_escapes(tree, names, ()) for tree in self._trees)

    def may_register(self, name: str) -> bool:
        """Whether code that has not run yet may register this name, or make it importable."""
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
        return any(text in source for source in self._texts.values())

    def _edits_config(self, tree: ast.AST) -> bool:
        if _escapes(tree, _KEPT_CONFIG, ()):
            return True
        own = {base.__name__ for base in self._classes}
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef) and _writes(node) and _uses(node, _KEPT_CONFIG):
                return True
            for method in node.body if isinstance(node, ast.ClassDef) and node.name in own else ():
                if isinstance(method, ast.FunctionDef) and method.name == "__init__":
                    given = [
                        argument.arg
                        for argument in ast.walk(method.args)
                        if isinstance(argument, ast.arg)
                    ]
                    names = [name for name in given if re.search("conf|cfg|args", name)] or given[
                        1:2
                    ]
                    if _writes(method) or _escapes(method, (), names):
                        return True
        return False

    @functools.cached_property
    def _is_extended_by_installed(self) -> bool:
        texts = _read(file for root in self._installed for file in _python_files(root)).values()
        return any(_IMPORTS_CATALYST.search(text) and _REGISTERS.search(text) for text in texts)

    @functools.cached_property
    def _files_of_classes(self) -> list[str | None]:
        modules = (sys.modules.get(base.__module__) for base in self._classes)
        return [getattr(module, "__file__", None) for module in modules]

    @property
    def _is_opaque(self) -> bool:
        return None in self._files_of_classes

    @functools.cached_property
    def _texts(self) -> dict[Path, str]:
        files = [file for root in self._roots for file in _python_files(root)]
        files += [Path(file) for file in self._files_of_classes if file]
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
        """The text of the files that are not imported, and the indented lines of the others."""
        modules = filter(inspect.ismodule, list(sys.modules.values()))
        files = filter(None, (vars(module).get("__file__") for module in modules))
        names = {path.name for path in self._texts}  # to resolve all of torch's files would be slow
        imported = {
            Path(file).resolve()
            for file in files
            if os.path.basename(file) in names or os.path.islink(file)
        }
        return "\n".join(
            line
            for file, text in self._texts.items()
            for line in text.splitlines()
            if file not in imported or line[:1].isspace()
        )


def _python_files(root: Path) -> Iterator[Path]:
    return (
        (file for file in source_files(root) if file.suffix == ".py")
        if root.is_dir()
        else iter([root])
    )


def _read(files: Iterable[Path]) -> dict[Path, str]:
    texts = {}
    for file in {path.resolve() for path in files}:
        try:
            texts[file] = read_text(file)
        except ConfigError:
            continue
    return texts


def _uses(tree: ast.AST, attributes: Collection[str]) -> bool:
    return any(
        isinstance(node, ast.Attribute) and node.attr in attributes for node in ast.walk(tree)
    )


def _writes(tree: ast.AST) -> bool:
    """Whether the code changes any mapping."""
    subscripts = (node for node in ast.walk(tree) if isinstance(node, ast.Subscript))
    return any(not isinstance(node.ctx, ast.Load) for node in subscripts) or _uses(tree, _WRITERS)


def _escapes(tree: ast.AST, attributes: Collection[str], variables: Collection[str]) -> bool:
    """Whether one of these is used other than to read an entry or call a base's `__init__`."""
    harmless: set[ast.AST] = set()
    for node in ast.walk(tree):  # parents come first
        if (isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load)) or (
            isinstance(node, ast.Attribute) and node.attr in _READERS
        ):
            harmless.add(node.value)
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "__init__":
            harmless.update(getattr(keyword, "value", keyword) for keyword in node.keywords)
            harmless.update(
                argument.value if isinstance(argument, ast.Starred) else argument
                for argument in node.args
            )
        is_attribute = isinstance(node, ast.Attribute) and node.attr in attributes
        is_variable = isinstance(node, ast.Name) and node.id in variables
        if (is_attribute or is_variable) and node not in harmless:
            return True
    return False
