"""A path that leaves the old project, such as `../input`, leads to the same place from the new."""

import os
import re
from pathlib import Path

import libcst as cst

from bridge.migration.code.editing import Edits
from bridge.migration.code.project import CopiedProject
from bridge.migration.code.source import Source

_UPWARDS = re.compile(r"""([a-zA-Z]*["']+)(?:\./)?((?:\.\./)+)([^/"'{\\]+)""")
_NEEDS_NO_ESCAPES = re.compile(r"[-\w./ ]+", re.ASCII)


def rewrite(
    project: CopiedProject, source: Source, root: Path, out: Path, folder: Path
) -> cst.Module:
    """`folder` is the one in `root` that the code runs from. All three are real paths."""
    edits = Edits(source)
    strings = source.find(cst.SimpleString, cst.FormattedString) if "../" in source.text else []
    for node in strings:
        code = source.code(node.with_changes(lpar=[], rpar=[]))
        if not (found := _UPWARDS.match(code)):
            continue
        opening, upwards, name = found.groups()
        above = (folder / upwards).resolve()
        beside_file = (source.path.parent / upwards / name).resolve()
        is_own = beside_file.is_relative_to(root) and os.path.exists(beside_file)
        if above.is_relative_to(root) or is_own or not os.path.exists(above / name):
            continue
        way = Path(os.path.relpath(above, out / folder.relative_to(root))).as_posix()
        if f"{way}/" != upwards and _NEEDS_NO_ESCAPES.fullmatch(way):
            edits.replace(node, f"{opening}{way}/{code[found.start(3) :]}")
    return edits.apply()
