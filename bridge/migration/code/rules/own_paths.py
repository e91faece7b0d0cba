"""An absolute path into the old project becomes relative, and so leads into the new one."""

import re
from pathlib import Path

import libcst as cst

from bridge.migration.code.editing import Edits
from bridge.migration.code.project import CopiedProject
from bridge.migration.code.source import Source


def rewrite(project: CopiedProject, source: Source, root: Path) -> cst.Module:
    start = re.compile(rf"""([a-zA-Z]*["']+){re.escape(str(root))}(?=[/"'])""")
    edits = Edits(source)
    for node in source.parents if str(root) in source.text else ():
        if not isinstance(node, cst.BaseString):
            continue
        code = source.code(node.with_changes(lpar=[], rpar=[]))
        if not isinstance(source.parents[node], cst.ConcatenatedString) and start.match(code):
            first = node.left if isinstance(node, cst.ConcatenatedString) else node
            edits.replace(first, start.sub(r"\1.", source.code(first), count=1))
    return edits.apply()
