"""Makes plain classes of those that the new project needs only for their own methods."""

import ast
import re
from collections.abc import Collection, Iterator

from bridge.migration.code import served
from bridge.migration.code.modules import find_chain
from bridge.migration.code.project import CopiedProject
from bridge.migration.code.removal import remove_items, remove_statements
from bridge.migration.code.source import Edit, Source


def edits(project: CopiedProject, source: Source, detached: Collection[type]) -> Iterator[Edit]:
    """A class is plain only if its own ancestors are, so those lose their bases too."""
    names = {
        ancestor.__qualname__.replace(".<locals>", "")
        for each in detached
        for ancestor in each.__mro__
        if any(it.file == source.path for it in find_chain(ancestor.__module__)[-1:])
    }
    for node in source.nodes:
        if isinstance(node, ast.ClassDef) and _qualified_name(source, node) in names:
            doomed = [it for it in node.bases if served.is_catalyst(project.meaning(source, it))]
            yield from _remove_bases(source, node, doomed)
            yield from remove_statements(source, list(filter(only_calls_base, node.body)))


def only_calls_base(node: ast.AST) -> bool:
    """Whether this is an `__init__` that does nothing but call its base's."""
    if not isinstance(node, ast.FunctionDef) or node.name != "__init__":
        return False
    body = node.body[ast.get_docstring(node) is not None :]
    call = body[0].value if len(body) == 1 and isinstance(body[0], ast.Expr) else None
    return isinstance(call, ast.Call) and bool(
        re.fullmatch(r"super\([\w, ]*\)\.__init__", ast.unparse(call.func))
    )


def _remove_bases(source: Source, node: ast.ClassDef, doomed: list[ast.expr]) -> Iterator[Edit]:
    items = [*node.bases, *node.keywords]
    if doomed and len(doomed) == len(items):
        opening = source.text.index("(", source.start(node))
        closing = re.compile(r"[\s,]*\)").match(source.text, source.end(items[-1]))
        if closing and "#" not in source.text[opening : closing.end()]:
            yield Edit(opening, closing.end())
            return
    yield from remove_items(source, items, doomed)


def _qualified_name(source: Source, node: ast.ClassDef) -> str:
    outer = (it for it in source.ancestors(node) if isinstance(it, ast.ClassDef | ast.FunctionDef))
    return ".".join(reversed([node.name, *(it.name for it in outer)]))
