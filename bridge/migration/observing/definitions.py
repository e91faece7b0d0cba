"""Finds the source of the user's functions and classes."""

import ast
import functools
import inspect
import linecache
import os
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from bridge.base.introspection import is_ours

_LIBRARIES = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))
_INSTALLED = ("site-packages", "dist-packages")


@dataclass(frozen=True, eq=False)
class Definition:
    function: FunctionType
    node: ast.FunctionDef | ast.Lambda
    is_method: bool

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def parameters(self) -> list[str]:
        arguments = self.node.args
        return [given.arg for given in (*arguments.posonlyargs, *arguments.args)]

    def place(self, node: ast.AST) -> str:
        return f"{_shown(self.function.__code__.co_filename)}:{getattr(node, 'lineno', 1)}"

    @property
    def lines(self) -> str:
        return f"{self.place(self.node)}-{self.node.end_lineno}"


def is_users(definition: Any) -> bool:
    """Whether a class or a function is neither Python's, a library's nor ours."""
    name = str(getattr(definition, "__module__", ""))
    return name == "__main__" if is_ours(definition) else is_users_module(name)


def is_users_module(name: str) -> bool:
    if not (file := getattr(sys.modules.get(name), "__file__", None)):
        return name == "__main__"
    return not (file.startswith(_LIBRARIES) or any(folder in file for folder in _INSTALLED))


def definitions_in(member: Any, is_method: bool = False) -> Iterator[Definition]:
    """Of a function or a member of a class, with those that its decorators wrap."""
    if isinstance(member, property):
        for accessor in (member.fget, member.fset):
            yield from definitions_in(accessor, is_method)
    elif isinstance(member, staticmethod | classmethod):
        yield from definitions_in(member.__func__, isinstance(member, classmethod))
    elif isinstance(member, functools.partial | functools.cached_property):
        yield from definitions_in(member.func, is_method)
    elif inspect.isfunction(member):
        function = inspect.unwrap(member)
        if inspect.isfunction(function) and is_users(function) and (node := _node_of(function)):
            yield Definition(function, node, is_method)


def place_of(definition: Any) -> str:
    """The file and lines of a class or a function, or nothing where it has no source."""
    if found := next(definitions_in(definition), None):
        return found.lines
    try:
        lines, first = inspect.getsourcelines(definition)
        return f"{_shown(inspect.getfile(definition))}:{first}-{first + len(lines) - 1}"
    except (OSError, TypeError):
        return ""


def _shown(file: str) -> str:
    """From the project's folder, also where that is a mirror of the folder that was imported."""
    parts = os.path.abspath(file).split(os.sep)
    tails = (os.path.join(*parts[start:]) for start in range(1, len(parts)))
    return next(filter(os.path.isfile, tails), file).replace(os.sep, "/")


def _node_of(function: FunctionType) -> ast.FunctionDef | ast.Lambda | None:
    code = function.__code__
    for node in _functions_of("".join(linecache.getlines(code.co_filename))):
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        if first == code.co_firstlineno and getattr(node, "name", "<lambda>") == code.co_name:
            return node
    return None


@functools.lru_cache(maxsize=64)
def _functions_of(source: str) -> list[ast.FunctionDef | ast.Lambda]:
    nodes = ast.walk(ast.parse(source))
    return [node for node in nodes if isinstance(node, ast.FunctionDef | ast.Lambda)]


def statements_of(method: Any) -> list[str]:
    """Its body without the docstring."""
    node = next((found.node for found in definitions_in(method)), None)
    if not isinstance(node, ast.FunctionDef):
        return []
    return [ast.unparse(one) for one in node.body[ast.get_docstring(node) is not None :]]
