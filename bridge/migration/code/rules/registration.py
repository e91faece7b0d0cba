"""Takes out registration, since the new config names classes by import path."""

from collections.abc import Iterator
from typing import Any

import libcst as cst

from bridge.migration.code.editing import Edits
from bridge.migration.code.project import CopiedProject
from bridge.migration.code.served import is_catalyst
from bridge.migration.code.source import Source


def rewrite(project: CopiedProject, source: Source) -> cst.Module:
    finder, edits = _Finder(project, source), Edits(source)
    edits.remove(*filter(finder.only_registers, [*source.find(cst.Expr), *source.find(cst.Assign)]))
    edits.remove(*finder.late_adders())
    edits.remove(
        *(node for node in source.find(cst.Decorator) if finder.adder(node.decorator) == "add")
    )
    for call in source.find(cst.Call):
        if finder.registered(call):
            edits.change(call, _as_its_factory)
    return edits.apply()


def is_needed(registered: CopiedProject, unregistered: CopiedProject) -> bool:
    """Whether code from which registration was taken out still reaches for a registry."""
    served, left = registered.served, _catalyst_paths(unregistered)
    return any(map(served.touches_registry, left)) or (
        any(map(served.finds_parts_by_name, left))
        and any(map(served.registers_parts, _catalyst_paths(registered)))
    )


def _catalyst_paths(project: CopiedProject) -> set[str]:
    return {
        path
        for source in project.involved
        for _, meanings in project.references(source)
        if is_catalyst(path := str(meanings[-1]))
    }


def _factory(call: cst.Call) -> Any:
    given = (arg for arg in call.args if not arg.keyword or arg.keyword.value == "factory")
    return first.value if (first := next(given, None)) and not first.star else None


def _as_its_factory(call: cst.Call) -> cst.BaseExpression:
    factory = _factory(call)
    is_atom = isinstance(factory, cst.Name | cst.Attribute | cst.Call | cst.Subscript)
    if factory.lpar or (is_atom and "\n" not in cst.Module([]).code_for_node(factory)):
        return factory
    return factory.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])


class _Finder:
    def __init__(self, project: CopiedProject, source: Source) -> None:
        self._project = project
        self._source = source

    def adder(self, node: cst.CSTNode) -> str | None:
        return self._project.served.adder(self._project.meaning(self._source, node))

    def registered(self, node: cst.CSTNode) -> Any:
        """What a call of `add` returns."""
        return (
            _factory(node)
            if isinstance(node, cst.Call) and self.adder(node.func) == "add"
            else None
        )

    def only_registers(self, node: cst.CSTNode) -> bool:
        match node:
            case cst.Expr(value=value):
                return self._registers(value)
            case cst.Assign(targets=[cst.AssignTarget(target=cst.Subscript(value=owner))]):
                return self._project.served.is_registry(self._project.meaning(self._source, owner))
            case cst.Assign(targets=[cst.AssignTarget(target=cst.Name(value=name))], value=value):
                holder = self._source.enclosing(node, cst.ClassDef, cst.FunctionDef)
                is_same = getattr(self.registered(value), "value", None) == name
                return is_same and not isinstance(holder, cst.ClassDef)
        return False

    def late_adders(self) -> Iterator[cst.FunctionDef]:
        """Functions that exist only to be handed to `late_add`."""
        source = self._source
        for node in source.find(cst.FunctionDef):
            reads = source.scopes[node].accesses[node.name.value]
            takers = [
                getattr(source.enclosing(read.node, cst.Call), "func", node) for read in reads
            ]
            takers += [decorator.decorator for decorator in node.decorators]
            if takers and all(self.adder(taker) == "late_add" for taker in takers):
                yield node

    def _registers(self, value: cst.CSTNode) -> bool:
        match value:
            case cst.Call(func=cst.Name(value="list" | "tuple"), args=[inner]):
                return self._registers(inner.value)
            case cst.Call(func=cst.Name(value="map"), args=[first, *_]):
                return self.adder(first.value) is not None
            case cst.Call(func=function):
                return self.adder(function) is not None
            case cst.ListComp(elt=element) | cst.GeneratorExp(elt=element):
                return self._registers(element)
            case cst.Tuple(elements=[_, *_] as elements):
                return all(self._registers(element.value) for element in elements)
        return False
