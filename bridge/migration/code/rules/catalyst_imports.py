"""Imports what is left of Catalyst from `bridge.compat`."""

import libcst as cst

from bridge.migration.code.editing import Edits
from bridge.migration.code.project import CopiedProject, module_name
from bridge.migration.code.rules.moved_imports import import_as
from bridge.migration.code.served import is_catalyst
from bridge.migration.code.source import Source


def rewrite(project: CopiedProject, source: Source) -> cst.Module:
    edits, compat = Edits(source), project.served.compat
    for statement in source.find(cst.Import):
        for alias in statement.names:
            if is_catalyst(name := alias.evaluated_name):
                # `import catalyst.dl` binds the top package, whose submodules load when read.
                path = compat + name.removeprefix("catalyst") if alias.asname else compat
                edits.insert(statement, import_as(path, alias.evaluated_alias or "catalyst"))
                edits.remove(alias)
    for node in source.find(cst.ImportFrom):
        if node.module and not node.relative and is_catalyst(name := module_name(node)):
            edits.replace(node.module, compat + name.removeprefix("catalyst"))
    return edits.apply()
