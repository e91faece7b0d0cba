"""Edits that take out statements and items of a list, and leave valid code and its comments."""

import ast
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from bridge.migration.code.source import GONE, Edit, Source

_PRAGMA = re.compile(r"#\s*(noqa|type:|isort:|pylint:|flake8:|pragma:)", re.IGNORECASE)
_REST_OF_LINE = re.compile(r"[ \t]*[;,]?[ \t]*(#[^\r\n]*)?(\r|\n|\Z)")
_UP_TO_COMMA = re.compile(r"(?:[\s)\\]|#[^\r\n]*[\r\n])*,[ \t]*")


def remove_statements(source: Source, doomed: Collection[ast.AST]) -> list[Edit]:
    """A loop, `if` or `try` that is left empty goes too. Any other empty block gets `pass`."""
    gone = set(doomed)
    for node in reversed(source.nodes):
        if _is_hollow(source, node, gone):
            gone.add(node)
    return [
        edit
        for node in source.nodes
        if node not in gone and gone.isdisjoint(source.ancestors(node))
        for field in ("body", "orelse", "finalbody")
        if isinstance(block := getattr(node, field, None), list) and not gone.isdisjoint(block)
        for edit in _thin_block(source, node, block, gone)
    ]


def remove_decorator(source: Source, decorator: ast.expr) -> Edit:
    first = _line_of_at_sign(source, decorator)
    return _remove_lines(source, first, decorator.end_lineno or first)


def remove_items(source: Source, items: Sequence[Any], doomed: Collection[Any]) -> Iterator[Edit]:
    """From between commas: the names of an import, the bases of a class, a list's elements."""
    for index, item in enumerate(items):
        if item not in doomed:
            continue
        start, end = source.start(item), source.end(item)
        comma = _UP_TO_COMMA.match(source.text, end)
        if _starts_line(source, item) and _ends_line(source, item) and _is_bracketed(source, items):
            yield _remove_lines(source, item.lineno, item.end_lineno)
        elif comma and not all(later in doomed for later in items[index + 1 :]):
            yield Edit(start, comma.end())
        else:
            before = source.end(items[index - 1]) if index else start
            gap = source.text[before:start]
            yield Edit(start if "#" in gap else before, end)
            if item is items[-1] and _has_stray_comma(source, items, doomed):
                yield Edit(end, source.text.index(",", end) + 1)


def separator(source: Source, statement: ast.stmt) -> str:
    """What goes between statements that take the place of this one."""
    if _starts_line(source, statement):
        return source.newline + source.indent(statement.lineno)
    return "; "


def _has_stray_comma(source: Source, items: Sequence[Any], doomed: Collection[Any]) -> bool:
    """Whether the list's closing comma would follow the opening bracket, or another comma."""
    if not source.text[source.end(items[-1]) :].lstrip(" ").startswith(","):
        return False
    kept = [it for it in items if it not in doomed]
    return not kept or "#" in source.text[source.end(kept[-1]) : source.start(items[-1])]


def _is_bracketed(source: Source, items: Sequence[Any]) -> bool:
    owner: Any = source.parents[items[0]]
    lines = source.lines[owner.lineno - 1 : items[-1].lineno - 1]
    return bool(lines) and not any(line.rstrip().endswith("\\") for line in lines)


def _is_hollow(source: Source, node: Any, gone: set[ast.AST]) -> bool:
    if not isinstance(node, ast.If | ast.For | ast.With | ast.Try):
        return False
    inner = [*node.body, *getattr(node, "orelse", ()), *getattr(node, "finalbody", ())]
    if gone.isdisjoint(inner) or not all(it in gone or isinstance(it, ast.Pass) for it in inner):
        return False
    inside = set(ast.walk(node))
    bound = {it.id for it in inside if isinstance(it, ast.Name) and isinstance(it.ctx, ast.Store)}
    return not any(_reads_leftover(source, it, node, bound) for it in source.nodes)


def _reads_leftover(source: Source, name: ast.AST, block: ast.stmt, bound: set[str]) -> bool:
    """Whether a name after the block may be its variable, and not that of a loop or function."""
    if not (isinstance(name, ast.Name) and name.id in bound and isinstance(name.ctx, ast.Load)):
        return False
    own = (ast.For, ast.FunctionDef, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
    around = set(source.ancestors(block))
    return source.start(name) >= source.end(block) and not any(
        getattr(inner, "arg", None) == name.id
        or (isinstance(inner, ast.Name) and inner.id == name.id and type(inner.ctx) is ast.Store)
        for outer in source.ancestors(name)
        if isinstance(outer, own) and outer not in around
        for inner in ast.walk(outer)
    )


def _thin_block(
    source: Source, owner: Any, block: list[ast.stmt], gone: set[ast.AST]
) -> Iterator[Edit]:
    is_emptied = gone.issuperset(block) and not isinstance(owner, ast.Module)
    if is_emptied and block is getattr(owner, "orelse", None):
        yield _remove_lines(source, _line_of_else(source, block[0]), block[-1].end_lineno or 0)
        return
    for index, line in enumerate(_logical_lines(source, block)):
        if gone.isdisjoint(line):
            continue
        first, last = line[0], line[-1]
        stay = [source.segment(it) for it in line if it not in gone]
        stay = ["pass"] if is_emptied and index == 0 else stay
        if not _starts_line(source, first) or (stay and not is_emptied):
            yield Edit(source.start(first), source.end(last), "; ".join(stay))
        else:
            decorators = getattr(first, "decorator_list", ())
            top = _line_of_at_sign(source, decorators[0]) if decorators else first.lineno
            yield _remove_lines(source, top, last.end_lineno or top, stay)


def _logical_lines(source: Source, block: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
    """The statements of a block, with those that semicolons join together."""
    numbers = itertools.accumulate(_starts_line(source, it) for it in block)
    for _, pairs in itertools.groupby(zip(numbers, block, strict=True), lambda pair: pair[0]):
        yield [statement for _, statement in pairs]


def _remove_lines(source: Source, first: int, last: int, instead: Sequence[str] = ()) -> Edit:
    """Comments stay, but for those that spoke to a linter about the removed code."""
    comments = (source.comments.get(line) for line in range(first, last + 1))
    lines = [*(it for it in comments if it and not _PRAGMA.match(it)), *instead]
    text = "".join(source.indent(first) + line + source.newline for line in lines)
    return Edit(source.line_start(first), source.line_start(last + 1), text or GONE + "\n")


def _line_of_else(source: Source, first: ast.stmt) -> int:
    return _line_above(source, first.lineno, r"\s*(else|elif)\b")


def _line_of_at_sign(source: Source, decorator: ast.expr) -> int:
    return _line_above(source, decorator.lineno, r"\s*@")


def _line_above(source: Source, line: int, pattern: str) -> int:
    return next(it for it in range(line, 0, -1) if re.match(pattern, source.lines[it - 1]))


def _starts_line(source: Source, node: Any) -> bool:
    return not source.text[source.line_start(node.lineno) : source.start(node)].strip()


def _ends_line(source: Source, node: ast.AST) -> bool:
    return _REST_OF_LINE.match(source.text, source.end(node)) is not None
