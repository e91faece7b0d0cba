"""Takes out registration, since the new config names classes by import path."""

import ast
from collections.abc import Iterator

from bridge.migration.code import served
from bridge.migration.code.project import CopiedProject
from bridge.migration.code.removal import remove_decorator, remove_statements
from bridge.migration.code.source import Edit, Source


def edits(project: CopiedProject, source: Source) -> Iterator[Edit]:
    finder = _Finder(project, source)
    doomed: list[ast.AST] = [it for it in source.nodes if finder.only_registers(it)]
    yield from remove_statements(source, [*doomed, *finder.late_adders()])
    for node in source.nodes:
        for decorator in getattr(node, "decorator_list", ()):
            if finder.adder(decorator) == "add":
                yield remove_decorator(source, decorator)
        if isinstance(node, ast.Call) and (factory := finder.registered(node)):
            is_atom = isinstance(factory, ast.Name | ast.Attribute | ast.Call | ast.Subscript)
            text = source.segment(factory)
            yield source.replace(
                node, text if is_atom and len(text.splitlines()) == 1 else f"({text})"
            )


def is_needed(project: CopiedProject) -> bool:
    """Whether code from which registration was taken out still reaches for a registry."""
    return any(
        served.touches_registry(path) or served.finds_parts_by_name(path)
        for source in project.sources.values()
        for _, meaning in project.references(source)
        if served.is_catalyst(path := str(meaning))
    )


class _Finder:
    def __init__(self, project: CopiedProject, source: Source) -> None:
        self._project = project
        self._source = source

    def adder(self, node: ast.AST) -> str | None:
        return served.adder(self._project.meaning(self._source, node))

    def registered(self, node: ast.AST) -> ast.expr | None:
        """What a call of `add` returns."""
        if not (isinstance(node, ast.Call) and self.adder(node.func) == "add"):
            return None
        given = [*node.args, *(it.value for it in node.keywords if it.arg == "factory")]
        return given[0] if given and not isinstance(given[0], ast.Starred) else None

    def only_registers(self, node: ast.AST) -> bool:
        match node:
            case ast.Expr(value=value):
                return self._registers(value)
            case ast.Assign(targets=[ast.Subscript(value=owner)]):
                return served.is_registry(self._project.meaning(self._source, owner))
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                is_member = isinstance(self._source.parents[node], ast.ClassDef)
                return getattr(self.registered(value), "id", None) == name and not is_member
        return False

    def late_adders(self) -> Iterator[ast.FunctionDef]:
        """Functions that exist only to be handed to `late_add`."""
        for node in self._source.nodes:
            if not isinstance(node, ast.FunctionDef):
                continue
            names = (it for it in self._source.nodes if isinstance(it, ast.Name))
            holders = [self._source.parents[it] for it in names if it.id == node.name]
            takers = [getattr(it, "func", it) for it in holders] + node.decorator_list
            if takers and all(self.adder(it) == "late_add" for it in takers):
                yield node

    def _registers(self, value: ast.expr) -> bool:
        match value:
            case ast.Call(func=ast.Name(id="list" | "tuple"), args=[inner]):
                return self._registers(inner)
            case ast.Call(func=ast.Name(id="map"), args=[function, *_]) | ast.Call(func=function):
                return self.adder(function) is not None
            case ast.ListComp(elt=inner) | ast.GeneratorExp(elt=inner):
                return self._registers(inner)
            case ast.Tuple(elts=[_, *_] as inners):
                return all(map(self._registers, inners))
        return False
