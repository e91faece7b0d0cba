"""`importlib.import_module("catalyst.utils")` gets the module from `bridge.compat`."""

import ast
from collections.abc import Iterator
from typing import Any

import libcst as cst
from libcst import matchers

from bridge.migration.code.editing import Edits
from bridge.migration.code.gathering import leading_literal
from bridge.migration.code.project import CopiedProject
from bridge.migration.code.served import is_catalyst
from bridge.migration.code.source import Source, parse_quietly

_IMPORTERS = ("importlib.import_module", "importlib.util.find_spec", "pydoc.locate")


def rewrite(project: CopiedProject, source: Source) -> cst.Module:
    edits, compat = Edits(source), project.served.compat
    for call, argument, path in imports_by_text(project, source):
        if not is_catalyst(path):
            continue
        has_list = len(call.args) > 3 or any(given.keyword for given in call.args)
        if _is_builtin_import(call) and not has_list:
            # Without a `fromlist` it returns the top package, which would be `bridge`.
            edits.replace(call, f'__import__("{compat}", fromlist=["__name__"])')
        else:
            texts = matchers.SimpleString() | matchers.FormattedStringText()
            first: Any = matchers.findall(argument, texts)[0]
            edits.change(
                first, lambda old: old.with_changes(value=old.value.replace("catalyst", compat, 1))
            )
    return edits.apply()


def imports_by_text(
    project: CopiedProject, source: Source
) -> Iterator[tuple[cst.Call, cst.Arg, str]]:
    """Each call, its argument that names a module, and as much of that name as is spelled out."""
    may_import = any(path.rpartition(".")[2] in source.text for path in (*_IMPORTERS, "__import__"))
    for call in source.find(cst.Call) if may_import else ():
        if _is_builtin_import(call) or project.meaning(source, call.func) in _IMPORTERS:
            for argument in (*call.args[:2], *(later for later in call.args[2:] if later.keyword)):
                (statement,) = parse_quietly(f"({source.code(argument.value)})").body
                if isinstance(statement, ast.Expr) and (
                    literal := leading_literal(statement.value)
                ):
                    yield call, argument, str(literal.value)


def _is_builtin_import(call: cst.Call) -> bool:
    return matchers.matches(call.func, matchers.Name("__import__"))
