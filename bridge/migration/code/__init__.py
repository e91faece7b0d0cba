"""Carries the user's own code and data over to the new project, with Catalyst edited out."""

from bridge.migration.code.copying import CopiedCode, copy_code
from bridge.migration.code.editing import Edits, with_imports
from bridge.migration.code.layout import own_file
from bridge.migration.code.project import CopiedProject, Definition, Rule
from bridge.migration.code.source import Source
from bridge.migration.code.tidying import tidy
from bridge.migration.code.uses import CompatUse

__all__ = [
    "CompatUse",
    "CopiedCode",
    "CopiedProject",
    "Definition",
    "Edits",
    "Rule",
    "Source",
    "copy_code",
    "own_file",
    "tidy",
    "with_imports",
]
