"""Takes items from between commas, and keeps the list's layout and its comments."""

import re
from collections.abc import Sequence
from typing import Any

import libcst as cst
from libcst import matchers

_PRAGMA = re.compile(r"#\s*(noqa|type:|isort:|pylint:|flake8:|pragma:)", re.IGNORECASE)
_NO_GAP = cst.SimpleWhitespace("")
_FIELDS: dict[type, tuple[str, str, str]] = {
    cst.Import: ("names", "", ""),
    cst.ImportFrom: ("names", "lpar", "rpar"),
    cst.ClassDef: ("bases", "lpar", "rpar"),
    cst.Call: ("args", "", ""),
    cst.List: ("elements", "lbracket", "rbracket"),
    cst.Tuple: ("elements", "", ""),
}


def items_of(node: cst.CSTNode) -> Sequence[Any]:
    """The names of an import, a class's bases, a call's arguments or a list's elements."""
    items = getattr(node, _FIELDS[type(node)][0]) if type(node) in _FIELDS else ()
    return items if isinstance(items, Sequence) else ()


def comments_in(*nodes: cst.CSTNode) -> list[Any]:
    """But for those that spoke to a linter about the code that is removed."""
    found: Any = (
        comment for node in nodes for comment in matchers.findall(node, matchers.Comment())
    )
    return [comment for comment in found if not _PRAGMA.match(comment.value)]


def without_items(node: Any, stays: Sequence[bool]) -> Any:
    field, opening, closing = _FIELDS[type(node)]
    items, opener = items_of(node), getattr(node, opening, None)
    has_brackets = isinstance(opener, cst.CSTNode)
    kept: list[Any] = []
    for item, is_staying in zip(items, stays, strict=True):
        if is_staying:
            kept.append(item)
        elif kept:
            kept[-1] = kept[-1].with_changes(comma=_with_comments(kept[-1].comma, item))
        elif has_brackets:
            opener = _with_comments(opener, item)
    changes = {field: kept} | ({opening: opener} if has_brackets else {})
    if stays[-1] or getattr(node, "keywords", None):
        return node.with_changes(**changes)
    if kept and has_brackets and comments_in(kept[-1].comma):
        # The line break after the comments now leads to the closing bracket.
        gap = kept[-1].comma.whitespace_after
        if isinstance(gap, cst.ParenthesizedWhitespace):
            kept[-1] = kept[-1].with_deep_changes(gap, last_line=_NO_GAP)
            changes[closing] = getattr(node, closing).with_changes(whitespace_before=_NO_GAP)
    elif kept and not comments_in(kept[-1].comma):
        comma = items[-1].comma
        is_plain = not isinstance(comma, cst.Comma) or not comments_in(comma)
        kept[-1] = kept[-1].with_changes(comma=comma if is_plain else cst.Comma())
    elif isinstance(node, cst.ClassDef) and not comments_in(opener, node.rpar):  # type: ignore[arg-type]
        changes |= dict.fromkeys((opening, closing), cst.MaybeSentinel.DEFAULT)
    return node.with_changes(**changes)


def _with_comments(before: Any, removed: cst.CSTNode) -> Any:
    """A comma or an opening bracket, followed by the comments of the item that came after it."""
    if not (comments := comments_in(removed)):
        return before
    gap = before.whitespace_after
    if not isinstance(gap, cst.ParenthesizedWhitespace):
        first = cst.TrailingWhitespace(cst.SimpleWhitespace("  "), comments.pop(0))
        gap = cst.ParenthesizedWhitespace(
            first, indent=True, last_line=cst.SimpleWhitespace("    ")
        )
    lines = [cst.EmptyLine(gap.indent, gap.last_line, comment) for comment in comments]
    return before.with_changes(
        whitespace_after=gap.with_changes(empty_lines=[*gap.empty_lines, *lines])
    )
