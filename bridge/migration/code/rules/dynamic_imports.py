"""`importlib.import_module("catalyst.utils")` gets the module from `bridge.compat`."""

import ast
from collections.abc import Iterator

from bridge.migration.code import served
from bridge.migration.code.gathering import leading_literal
from bridge.migration.code.project import CopiedProject
from bridge.migration.code.source import Edit, Source

_IMPORTERS = ("importlib.import_module", "importlib.util.find_spec", "pydoc.locate")


def edits(project: CopiedProject, source: Source) -> Iterator[Edit]:
    for call, argument, path in imports_by_text(project, source):
        if not served.is_catalyst(path):
            continue
        if _is_builtin_import(call) and len(call.args) < 4 and not call.keywords:
            # Without a `fromlist` it returns the top package, which would be `bridge`.
            yield source.replace(call, f'__import__("{project.compat}", fromlist=["__name__"])')
        elif (start := source.text.find("catalyst", source.start(argument), source.end(call))) > 0:
            yield Edit(start, start + len("catalyst"), project.compat)


def imports_by_text(
    project: CopiedProject, source: Source
) -> Iterator[tuple[ast.Call, ast.expr, str]]:
    """Each call, its argument that names a module, and as much of that name as is spelled out."""
    for call in source.nodes:
        if not isinstance(call, ast.Call):
            continue
        if _is_builtin_import(call) or project.meaning(source, call.func) in _IMPORTERS:
            for argument in (*call.args[:2], *(it.value for it in call.keywords)):
                if literal := leading_literal(argument):
                    yield call, argument, str(literal.value)


def _is_builtin_import(call: ast.Call) -> bool:
    return isinstance(call.func, ast.Name) and call.func.id == "__import__"
