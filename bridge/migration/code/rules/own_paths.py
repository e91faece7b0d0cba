"""An absolute path into the old project becomes relative, and so leads into the new one."""

import ast
import re
from collections.abc import Iterator

from bridge.migration.code.project import CopiedProject
from bridge.migration.code.source import Edit, Source


def edits(project: CopiedProject, source: Source) -> Iterator[Edit]:
    start = re.compile(rf"""[a-zA-Z]*["']+({re.escape(str(project.layout.root))})[/"']""")
    for node in source.nodes:
        is_text = isinstance(node, ast.Constant | ast.JoinedStr)
        if is_text and (found := start.match(source.text, source.start(node))):
            yield Edit(*found.span(1), ".")
