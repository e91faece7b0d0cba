"""`catalyst.__version__` becomes the text that it was."""

import libcst as cst

from bridge.migration.code.editing import Edits
from bridge.migration.code.project import CopiedProject
from bridge.migration.code.source import Source


def rewrite(project: CopiedProject, source: Source) -> cst.Module:
    edits = Edits(source)
    for node in source.find(cst.Attribute) if "__version__" in source.text else ():
        if project.meaning(source, node) == "catalyst.__version__":
            field = source.enclosing(node, cst.FormattedString)
            quote = "'" if field and field.end == '"' else '"'
            edits.replace(node, f"{quote}{project.served.release.name}{quote}")
    return edits.apply()
