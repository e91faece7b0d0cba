"""Changes to LibCST's tree that leave valid code, and the comments of what they remove."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import libcst as cst
from libcst import metadata
from libcst.codemod import CodemodContext
from libcst.codemod.visitors import AddImportsVisitor, ImportItem

from bridge.migration.code.commas import comments_in, items_of, without_items
from bridge.migration.code.source import Source

_Lines = list[cst.EmptyLine]


class Edits(cst.CSTTransformer):
    """Collects changes to nodes of `source.module`, and makes them all in `apply`."""

    def __init__(self, source: Source, keeps_comments: bool = True) -> None:
        self.source = source
        self._keeps_comments = keeps_comments
        self._changes: dict[cst.CSTNode, list[Callable[[Any], Any]]] = defaultdict(list)
        self._inserted: dict[cst.CSTNode, list[str]] = defaultdict(list)
        self._removed: set[cst.CSTNode] = set()
        self._touched: set[cst.CSTNode] = set()

    def change(self, node: cst.CSTNode, make: Callable[[Any], Any]) -> None:
        """`make` gets the node with the changes inside it, and returns what takes its place."""
        self._changes[node].append(make)
        self._touch(node)

    def replace(self, node: cst.CSTNode, code: str) -> None:
        """An expression, which keeps its parentheses."""
        new = cst.parse_expression(code)
        self.change(
            node, lambda old: new.with_changes(lpar=old.lpar or new.lpar, rpar=old.rpar or new.rpar)
        )

    def replace_name(self, node: Any, name: str, code: str) -> None:
        """The expression that spells a dotted name, or that name inside a quoted annotation."""
        if not isinstance(node, cst.SimpleString):
            return self.replace(node, code)
        pattern = re.compile(rf"(?<![\w.]){re.escape(name)}\b")
        self.change(node, lambda old: old.with_changes(value=pattern.sub(code, old.value)))

    def insert(self, statement: cst.CSTNode, code: str) -> None:
        """A simple statement, before another."""
        if code not in self._inserted[statement]:
            self._inserted[statement].append(code)
        self._touch(statement)

    def remove(self, *nodes: cst.CSTNode) -> None:
        """Statements, decorators, imported names, bases, arguments and a list's elements.

        A loop, `if`, `with` or `try` that is left empty goes too. Any other block gets `pass`.
        """
        self._removed.update(nodes)
        self._touch(*nodes)

    def apply(self, root: cst.CSTNode | None = None) -> Any:
        return (
            (root or self.source.module).visit(self)
            if self._touched
            else root or self.source.module
        )

    def on_visit(self, node: cst.CSTNode) -> bool:
        return node in self._touched

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        old, new = original_node, updated_node
        if old not in self._touched:
            return old
        if isinstance(old, cst.Module | cst.IndentedBlock):
            new = self._block(old, new)
        elif isinstance(old, cst.SimpleStatementSuite):
            new = new.with_changes(body=self._simple_statements(old, new) or [cst.Pass()])
        elif not (all(stays := self._stays(items_of(old))) or self._is_gone(old)):
            new = without_items(new, stays)
        if not all(stays := self._stays(getattr(old, "decorators", ()))):
            gone = [part for part, kept in zip(new.decorators, stays, strict=True) if not kept]
            lines = [*new.leading_lines, *self._comment_lines(*gone)]
            kept = list(itertools.compress(new.decorators, stays))
            new = new.with_changes(decorators=kept, leading_lines=lines)
        if self._is_gone(getattr(old, "orelse", None)):
            if isinstance(new.body, cst.IndentedBlock):
                footer = [*new.body.footer, *self._comment_lines(old.orelse)]
                new = new.with_changes(body=new.body.with_changes(footer=footer))
            new = new.with_changes(orelse=None)
        for make in self._changes.get(old, ()):
            new = make(new)
        return new

    def _touch(self, *nodes: cst.CSTNode) -> None:
        for node in nodes:
            self._touched.update((node, *self.source.ancestors(node)))

    def _stays(self, nodes: Iterable[cst.CSTNode]) -> list[bool]:
        return [node not in self._removed for node in nodes]

    def _is_gone(self, node: Any) -> bool:
        if node in self._removed or node not in self._touched:
            return node in self._removed
        match node:
            case cst.Import() | cst.ImportFrom():
                return bool(items_of(node)) and not any(self._stays(items_of(node)))
            case cst.SimpleStatementLine() | cst.SimpleStatementSuite() | cst.IndentedBlock():
                return all(self._is_idle(statement) for statement in node.body)
            case cst.Else() | cst.Finally() | cst.If() | cst.For() | cst.With() | cst.Try():
                parts = (getattr(node, name, None) for name in ("body", "orelse", "finalbody"))
                is_hollow = all(self._is_idle(part) for part in parts if part is not None)
                return is_hollow and not self._binds_for_later(node)
        return False

    def _is_idle(self, node: Any) -> bool:
        if isinstance(node, cst.Pass) or node in self._inserted:
            return node not in self._inserted
        if isinstance(node, cst.SimpleStatementLine | cst.BaseSuite):
            return node in self._removed or all(map(self._is_idle, node.body))
        return self._is_gone(node)

    def _binds_for_later(self, statement: cst.CSTNode) -> bool:
        """Whether a variable of this statement is read after it, and not as another loop's."""
        source = self.source

        def is_own(read: cst.CSTNode, name: str) -> bool:
            return any(
                outer is statement or getattr(getattr(outer, "target", None), "value", "") == name
                for outer in source.ancestors(read)
            )

        return any(
            not is_own(access.node, assignment.name)
            for assignment in source.scopes[statement].assignments
            if isinstance(assignment, metadata.Assignment)
            if isinstance(assignment.node, cst.Name)
            if source.statement_of(assignment.node) is statement
            for access in assignment.references
        )

    def _simple_statements(self, old: Any, new: Any) -> list[Any]:
        found: list[Any] = []
        for before, after in zip(old.body, new.body, strict=True):
            found += [_line(code).body[0] for code in self._inserted.get(before, ())]
            found += [] if self._is_gone(before) else [after]
        if found and self._is_gone(old.body[-1]):
            found[-1] = found[-1].with_changes(semicolon=cst.MaybeSentinel.DEFAULT)
        return found

    def _statements(self, old: Any, new: Any) -> list[Any]:
        """What takes the place of a statement. The first of them gets the lines above it."""
        above = list(new.leading_lines)
        if old not in self._touched:
            return [new]
        if not isinstance(old, cst.SimpleStatementLine):
            lines = [*map(_line, self._inserted.get(old, ()))]
            lines += [] if self._is_gone(old) else [new.with_changes(leading_lines=[])]
        else:
            parts = [] if old in self._removed else self._simple_statements(old, new)
            groups = [[part] for part in parts] if len(old.body) == 1 else [parts] * bool(parts)
            lines = [cst.SimpleStatementLine(group) for group in groups]
            if lines:
                lines[-1] = lines[-1].with_changes(trailing_whitespace=new.trailing_whitespace)
                above += self._comment_lines(*filter(self._is_gone, old.body))
        return [lines[0].with_changes(leading_lines=above), *lines[1:]] if lines else []

    def _block(self, old: Any, new: Any) -> Any:
        is_module = isinstance(old, cst.Module)
        body: list[Any] = []
        left: _Lines | None = None  # the comments and blank lines of the statements just removed
        header = list(new.header) if is_module else []
        for before, after in zip(old.body, new.body, strict=True):
            lines = list(after.leading_lines)
            if left is not None:
                lines = _joined(left, lines) if body or left else _without_first_blanks(lines)
            elif not body:
                lines, header = [*header, *lines], []
            statements = self._statements(before, after.with_changes(leading_lines=lines))
            body += statements
            left = (
                None
                if statements
                else lines + self._comment_lines(after.with_changes(leading_lines=[]))
            )
        footer = list(new.footer)
        if left is not None:
            footer = _without_first_blanks(_joined(left, footer)[::-1])[::-1]
        new = new.with_changes(body=body, footer=footer)
        if is_module:
            ends_line = new.has_trailing_newline or left is not None
            has_newline = ends_line and bool(body or header or footer)
            return new.with_changes(header=header, has_trailing_newline=has_newline)
        return new if body else new.with_changes(body=[_line("pass")])

    def _comment_lines(self, *removed: cst.CSTNode) -> _Lines:
        comments = comments_in(*removed) if self._keeps_comments else []
        return [cst.EmptyLine(comment=comment) for comment in comments]


def with_imports(module: cst.Module, imports: Iterable[ImportItem]) -> cst.Module:
    """For a rule whose new code needs imports. Those that the module has are not repeated."""
    return AddImportsVisitor(CodemodContext(), list(imports)).transform_module(module)


def _line(code: str) -> Any:
    return cst.parse_statement(code)


def _without_first_blanks(lines: Sequence[cst.EmptyLine]) -> _Lines:
    return list(itertools.dropwhile(lambda line: line.comment is None, lines))


def _joined(above: _Lines, below: _Lines) -> _Lines:
    """Of the blank lines above and below a removed statement, keep the longer stretch."""
    first, last = _without_first_blanks(above[::-1])[::-1], _without_first_blanks(below)
    return [*first, *max(above[len(first) :], below[: len(below) - len(last)], key=len), *last]
