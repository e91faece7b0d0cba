"""`bridge.install(...)`: taken out, and put into a script that still needs its release."""

import libcst as cst

from bridge.migration.code.editing import Edits
from bridge.migration.code.project import CopiedProject, module_name
from bridge.migration.code.source import Source

INSTALL = "bridge.install"


def remove(project: CopiedProject, source: Source) -> cst.Module:
    edits = Edits(source, keeps_comments=False)
    for call in source.find(cst.Call):
        statement = source.parents[call]
        if isinstance(statement, cst.Expr) and project.meaning(source, call.func) == INSTALL:
            edits.remove(statement)
    return edits.apply()


def add(project: CopiedProject, source: Source) -> cst.Module:
    """Without it, `bridge.compat` would serve the generation's reference release."""
    statements = source.find(cst.Import) + [
        node for node in source.find(cst.ImportFrom) if module_name(node) != "__future__"
    ]
    edits = Edits(source)
    if statements:
        *_, first, _ = source.ancestors(min(statements, key=source.start))
        first = first.body[0] if isinstance(first, cst.SimpleStatementLine) else first
        edits.insert(first, "import bridge")
        edits.insert(first, f'{INSTALL}("{project.served.release.name}")')
    return edits.apply()
