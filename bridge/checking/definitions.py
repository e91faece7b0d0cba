"""Follows a name in the project's code to the class or function that it stands for."""

import ast
import inspect
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from bridge.checking.arguments import signature_of
from bridge.checking.files import Files
from bridge.checking.sources import Source

_DEEPEST = 12


class Definition(NamedTuple):
    source: Source
    node: ast.ClassDef | ast.FunctionDef

    @property
    def is_as_written(self) -> bool:
        """A decorator other than a registry's may replace it, and so may a metaclass."""
        decorators = (ast.unparse(decorator).lower() for decorator in self.node.decorator_list)
        has_metaclass = bool(getattr(self.node, "keywords", None))
        return not has_metaclass and all("regist" in decorator for decorator in decorators)


Meaning = Definition | str
"""The project's own definition, or else an import path, which is empty if nothing is known."""


class Definitions:
    def __init__(self, files: Files) -> None:
        self._files = files

    def callees(self, source: Source) -> Iterator[tuple[ast.Call, Meaning]]:
        """Each call, with the function or the inherited `__init__` that takes its arguments."""
        bases = {
            call: node.bases[0]
            for node in source.classes
            for call in (_calls_of_super(node) if len(node.bases) == 1 else ())
        }
        for call in source.calls:
            if callee := self.callee(self.meaning(source, bases.get(call, call.func))):
                yield call, callee

    def meaning(self, source: Source, node: ast.AST, depth: int = 0) -> Meaning:
        if path := source.resolve(node):
            return self._imported(source, path, depth)
        return self._member(source, node.id, depth) if isinstance(node, ast.Name) else ""

    def callee(self, meaning: Meaning, depth: int = 0) -> Meaning:
        """A class that is not the project's stands for its own constructor."""
        if isinstance(meaning, str):
            return meaning
        source, node = meaning
        if not meaning.is_as_written or depth > _DEEPEST:
            return ""
        if isinstance(node, ast.FunctionDef):
            return meaning
        makers = [member for member in node.body if _binds_constructor(member)]
        match makers, node.bases:
            case [ast.FunctionDef("__init__", decorator_list=[]) as constructor], _:
                return Definition(source, constructor)
            case [], [base]:
                return self.callee(self.meaning(source, base), depth + 1)
        return ""

    def at(self, folder: Path, parts: Sequence[str], depth: int = 0) -> Meaning:
        """What an import path means, from the folder of its first part."""
        part, *rest = parts
        module = self._files.source_at(folder / f"{part}.py")
        if not rest:
            package = self._files.source_at(folder / "__init__.py")
            return self._member(package, part, depth) if package and not module else ""
        if module:
            return self._member(module, rest[0], depth) if len(rest) == 1 else ""
        return self.at(folder / part, rest, depth)

    def _imported(self, source: Source, path: str, depth: int) -> Meaning:
        match list(dict.fromkeys(home.resolve() for home in self._files.homes(source, path))):
            case []:
                return path
            case [home] if depth < _DEEPEST:
                return self.at(home, path.lstrip(".").split("."), depth + 1)
        return ""

    def _member(self, module: Source, name: str, depth: int) -> Meaning:
        if node := module.definitions.get(name):
            return Definition(module, node)
        if path := module.resolve(ast.Name(name)):
            return "" if name in module.bound else self._imported(module, path, depth)
        stars = module.stars if name not in module.names else []
        found = (self._imported(module, f"{star}.{name}", depth + 3) for star in reversed(stars))
        return next((meaning for meaning in found if isinstance(meaning, Definition)), "")


def own_signature(callee: Definition) -> inspect.Signature:
    assert isinstance(callee.node, ast.FunctionDef)
    return signature_of(callee.node.args, is_method=callee.node.name == "__init__")


def _binds_constructor(member: ast.stmt) -> bool:
    names = [getattr(target, "id", "") for target in getattr(member, "targets", ())]
    return bool({getattr(member, "name", ""), *names} & {"__init__", "__new__"})


def _calls_of_super(node: ast.ClassDef) -> Iterator[ast.Call]:
    constructors = (member for member in node.body if getattr(member, "name", "") == "__init__")
    for statement in (line for member in constructors for line in getattr(member, "body", ())):
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(ast.Call(ast.Name("super"), named), "__init__"))):
                # `super(Other, self)` skips a class.
                if all(ast.unparse(start) == node.name for start in named[:1]):
                    assert isinstance(statement.value, ast.Call)
                    yield statement.value
