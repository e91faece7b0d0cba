"""Makes plain classes of those that the new project needs only for their own methods."""

import ast
import re
from collections.abc import Collection

import libcst as cst

from bridge.migration.code.editing import Edits
from bridge.migration.code.modules import find_chain
from bridge.migration.code.project import CopiedProject
from bridge.migration.code.served import is_catalyst
from bridge.migration.code.source import Source, parse_quietly


def rewrite(project: CopiedProject, source: Source, detached: Collection[type]) -> cst.Module:
    """A class is plain only if its own ancestors are, so those lose their bases too."""
    names = {
        ancestor.__qualname__
        for kind in detached
        for ancestor in kind.__mro__
        if any(module.file == source.path for module in find_chain(ancestor.__module__)[-1:])
    }
    edits = Edits(source)
    for node in source.find(cst.ClassDef) if names else ():
        qualified = source.scopes[node].get_qualified_names_for(node.name.value)
        if names.isdisjoint(name.name for name in qualified):
            continue
        edits.remove(
            *(base for base in node.bases if is_catalyst(project.meaning(source, base.value)))
        )
        for member in node.body.body:
            if isinstance(member, cst.FunctionDef) and only_calls_base(
                parse_quietly(source.code(member)).body[0]
            ):
                edits.remove(member)
    return edits.apply()


def only_calls_base(node: ast.AST) -> bool:
    """Whether this is an `__init__` that does nothing but call its base's."""
    if not isinstance(node, ast.FunctionDef) or node.name != "__init__":
        return False
    body = node.body[ast.get_docstring(node) is not None :]
    call = body[0].value if len(body) == 1 and isinstance(body[0], ast.Expr) else None
    return isinstance(call, ast.Call) and bool(
        re.fullmatch(r"super\([\w, ]*\)\.__init__", ast.unparse(call.func))
    )
