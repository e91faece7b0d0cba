"""The text of new statements, and their way into a file's tree."""

import ast
import os
from collections.abc import Mapping, Sequence
from typing import Any

import libcst as cst
from libcst import matchers

from bridge.migration.rendering import literal

PLACEHOLDER = "__generated__"
_WIDTH = 100


def constant(value: Any) -> str:
    """Unlike `as_source`, it keeps a tuple a tuple, so that `==` holds."""
    if isinstance(value, Mapping):
        pairs = (f"{constant(key)}: {constant(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        inner = ", ".join(map(constant, value))
        return f"[{inner}]" if isinstance(value, list) else f"({inner}{',' * (len(value) == 1)})"
    if isinstance(value, float):
        return f'float("{value}")' if value - value else repr(float(value))
    return literal(os.fspath(value) if isinstance(value, os.PathLike) else value)


def operand(code: str) -> str:
    """In parentheses, if an operator beside it could split it."""
    atoms = (ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.Constant, ast.List, ast.Dict)
    return code if isinstance(ast.parse(code, mode="eval").body, atoms) else f"({code})"


def wrapped(statement: str, indent: int) -> list[str]:
    """The lines of a generated simple statement, with one argument on each where it is long."""
    node: Any = ast.parse(statement).body[0]
    start = len(statement.encode()[: node.value.col_offset].decode())
    return _lines(statement, node.value, statement[:start], "", indent)


def _lines(code: str, node: Any, before: str, after: str, indent: int) -> list[str]:
    def text(part: ast.AST) -> str:
        return ast.get_source_segment(code, part) or ""

    whole = f"{before}{text(node)}{after}"
    items: list[tuple[str, Any]] = []
    if isinstance(node, ast.Call) and not any(map(_is_generator, node.args)):
        opening, closing = f"{text(node.func)}(", ")"
        items = [("", one) for one in node.args]
        items += [(f"{one.arg}=" if one.arg else "**", one.value) for one in node.keywords]
    elif isinstance(node, ast.Compare) and isinstance(node.comparators[-1], ast.List):
        listed = node.comparators[-1]
        return _lines(code, listed, before + text(node).removesuffix(text(listed)), after, indent)
    elif isinstance(node, ast.List):
        opening, closing, items = "[", "]", [("", one) for one in node.elts]
    elif isinstance(node, ast.Dict):
        keys = (f"{text(key)}: " if key else "**" for key in node.keys)
        opening, closing, items = "{", "}", list(zip(keys, node.values, strict=True))
    if indent + len(whole) <= _WIDTH or not items:
        return [whole]
    inner = (line for head, one in items for line in _lines(code, one, head, ",", indent + 4))
    return [before + opening, *(f"    {line}" for line in inner), closing + after]


def _is_generator(node: ast.AST) -> bool:
    return isinstance(node, ast.GeneratorExp)


def outdented(node: cst.CSTNode) -> Any:
    """An argument that stood on lines of its own, for a statement of its own."""

    def shift(space: Any, _: Any) -> Any:
        margin = space.last_line.value
        return space.with_changes(last_line=cst.SimpleWhitespace(margin.removeprefix("    ")))

    return matchers.replace(node, matchers.ParenthesizedWhitespace(), shift)


class Expansion(cst.CSTTransformer):
    """Puts each block of statements in the place of its `__generated__(number)`."""

    def __init__(self, blocks: Sequence[str]) -> None:
        self._blocks = blocks

    def leave_SimpleStatementLine(self, original_node: Any, updated_node: Any) -> Any:
        marker = matchers.Expr(matchers.Call(matchers.Name(PLACEHOLDER)))
        if not any(matchers.matches(part, marker) for part in updated_node.body):
            return updated_node
        lines: list[Any] = []
        for part in updated_node.body:
            if matchers.matches(part, marker):
                block = cst.parse_module(self._blocks[part.value.args[0].value.evaluated_value])
                first = block.body[0].with_changes(leading_lines=block.header)
                lines += [first, *block.body[1:]]
            else:
                alone = part.with_changes(semicolon=cst.MaybeSentinel.DEFAULT)
                lines.append(cst.SimpleStatementLine([alone]))
        comment = updated_node.trailing_whitespace.comment
        above = [*updated_node.leading_lines, *[cst.EmptyLine(comment=comment)] * bool(comment)]
        lines[0] = lines[0].with_changes(leading_lines=[*above, *lines[0].leading_lines])
        return cst.FlattenSentinel(lines)
