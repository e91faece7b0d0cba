"""A file of the project while it is rewritten: what its text says for sure, and its edits."""

import ast
import contextlib
import inspect
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import libcst as cst
from libcst import matchers, metadata
from libcst.codemod.visitors import ImportItem

from bridge.migration.code import CopiedProject, Edits, Source, with_imports
from bridge.migration.scripts.layout import PLACEHOLDER, Expansion

_LOOPS = (cst.For, cst.While)
_NAMING = ("id", "arg", "name", "asname")


class File:
    def __init__(self, project: CopiedProject, source: Source, root: Path) -> None:
        self.project, self.source, self.edits = project, source, Edits(source)
        self._name = source.path.relative_to(root).as_posix()
        nodes = (node for node in ast.walk(source.tree) if not isinstance(node, ast.keyword))
        self._taken = {getattr(node, field, None) for node in nodes for field in _NAMING}
        self._names: dict[Any, str] = {}
        self._imports: list[ImportItem] = []
        self._blocks: list[str] = []

    # Reading

    def place(self, node: cst.CSTNode) -> str:
        span = self.source.positions[node]
        return self.lines(span.start.line, span.end.line)

    def lines(self, first: int, last: int) -> str:
        cell, start = None, first
        if self.source.notebook:
            cell, start = self.source.notebook.locate(self.source.text, first)
        ending = f"-{start + last - first}" * (last > first)
        return f"{self._name}:{f'cell {cell}:' * bool(cell)}{start}{ending}"

    def calls_at(self, line: int, fits: Callable[[cst.Call], bool]) -> list[cst.Call]:
        positions = self.source.positions
        spans = ((call, positions[call.func]) for call in self.source.find(cst.Call))
        return [call for call, at in spans if at.start.line <= line <= at.end.line and fits(call)]

    def catalysts(self, node: cst.CSTNode) -> Any:
        """What serves this name, if it is Catalyst's."""
        found = self.project.definition(self.source, node)
        return found and found.value

    def assignments(self, name: cst.Name) -> list[Any]:
        return list(self.source.scopes[name][name.value])

    def references(self, name: cst.Name) -> list[Any]:
        accesses = {access for one in self.assignments(name) for access in one.references}
        return sorted((access.node for access in accesses), key=self.source.start)

    def assigning(self, assignment: Any) -> cst.Assign | None:
        """The statement, if it is a plain `name = value`."""
        target = self.source.parents.get(getattr(assignment, "node", None))  # type: ignore[arg-type]
        statement = self.source.parents.get(target)  # type: ignore[arg-type]
        is_plain = isinstance(target, cst.AssignTarget) and len(statement.targets) == 1  # type: ignore[union-attr]
        return statement if is_plain else None

    def only_value(self, node: Any) -> Any:
        """What a variable is given in its only assignment. Any other expression is its own."""
        found = self.assignments(node) if isinstance(node, cst.Name) else []
        statement = self.assigning(found[0]) if len(found) == 1 else None
        return node if statement is None else statement.value

    def construction(self, node: Any, value: Any) -> cst.Call | None:
        """The call of this value's class, if the expression can be nothing else."""
        call = self.only_value(node)
        if not isinstance(call, cst.Call):
            return None
        is_named = called_name(call) == type(value).__name__
        return call if is_named or self.catalysts(call.func) is type(value) else None

    def is_constant(self, node: Any, value: Any) -> bool:
        """A literal, or a function that an import or a `def` names."""
        if isinstance(node, cst.Lambda) or self.is_literal(node):
            return True
        while isinstance(node, cst.Attribute):
            node = node.value
        found = self.assignments(node) if isinstance(node, cst.Name) else []
        return (
            inspect.isroutine(value)
            and len(found) == 1
            and (
                isinstance(found[0], metadata.ImportAssignment | metadata.BuiltinAssignment)
                or isinstance(found[0].node, cst.FunctionDef)
            )
        )

    def is_literal(self, node: cst.CSTNode) -> bool:
        with contextlib.suppress(ValueError, TypeError):
            ast.literal_eval(_parsed(self.source.code(node)))
            return True
        return False

    def block_of(self, node: cst.CSTNode) -> Any:
        return self.source.enclosing(node, cst.BaseSuite, cst.Module)

    def always_precedes(self, first: cst.CSTNode, later: cst.CSTNode, once: bool = False) -> bool:
        """With `once`, no loop may repeat the later one alone."""
        block, outward = self.block_of(first), list(self.source.ancestors(later))
        if block not in outward or self.source.end(first) > self.source.start(later):
            return False
        barred = (cst.FunctionDef, cst.ClassDef, cst.Lambda, *(_LOOPS if once else ()))
        return not any(isinstance(outer, barred) for outer in outward[: outward.index(block)])

    # Writing

    def edited(self, node: cst.CSTNode) -> Any:
        return self.edits.apply(node)

    def inline(self, node: cst.CSTNode) -> str:
        """The edited expression, on one line."""
        code = self.source.code(self.edited(node))
        return ast.unparse(_parsed(code)) if "\n" in code or "\r" in code else code

    def has_calls(self, node: cst.CSTNode) -> bool:
        return bool(matchers.findall(self.edited(node), matchers.Call() | matchers.NamedExpr()))

    def new_name(self, wish: str, owner: Any = None) -> str:
        """One that the file does not use. The same owner gets the same again."""
        if (wish, owner) not in self._names:
            names = (f"{wish}_{n}" if n > 1 else wish for n in itertools.count(1))
            self._names[wish, owner] = name = next(one for one in names if one not in self._taken)
            self._taken.add(name)
        return self._names[wish, owner]

    def imported(self, path: str) -> str:
        """The name under which the file gets this module or definition."""
        module, _, name = path.rpartition(".")
        if not module and self._imports_plainly(name):
            return name
        local = self.new_name(name, path)
        alias = None if local == name else local
        self._imports.append(ImportItem(module or name, name if module else None, alias))
        return local

    def _imports_plainly(self, name: str) -> bool:
        imports = (node for node in self.source.tree.body if isinstance(node, ast.Import))
        return any(one.name == name and not one.asname for node in imports for one in node.names)

    def placeholder(self, block: str) -> str:
        """A statement that becomes these statements."""
        self._blocks.append(block)
        return f"{PLACEHOLDER}({len(self._blocks) - 1})"

    def rewritten(self) -> cst.Module:
        module = self.edits.apply()
        module = module.visit(Expansion(self._blocks)) if self._blocks else module
        return with_imports(module, self._imports) if self._imports else module


def called_name(call: cst.Call) -> str:
    name: Any = call.func.attr if isinstance(call.func, cst.Attribute) else call.func
    return name.value if isinstance(name, cst.Name) else ""


def _parsed(code: str) -> ast.expr:
    return ast.parse(f"({code}\n)", mode="eval").body
