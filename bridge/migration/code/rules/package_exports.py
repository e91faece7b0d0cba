"""Lists in `__all__` the imports that stay although only removed code read them."""

import ast
from collections.abc import Collection, Iterator

from bridge.migration.code.exports import enlist, listed_names, names_in_computed_all
from bridge.migration.code.project import CopiedProject
from bridge.migration.code.rules.unused_imports import is_own_import, orphans
from bridge.migration.code.source import Edit, Source
from bridge.migration.code.usage import Usage


def edits(
    project: CopiedProject, source: Source, usage: Usage, once_read: Collection[str]
) -> Iterator[Edit]:
    names = {
        it.name
        for it in orphans(project, source, usage, once_read)
        if it.statement in source.tree.body and not it.is_starred
        if "noqa" not in source.comments.get(getattr(it.node, "lineno", 0), "")
    }
    listed = listed_names(source)
    if names and listed is None:
        # A new `__all__` must hide nothing from a star import.
        names |= {
            it.name
            for it in project.scopes(source).bindings
            if it.statement in source.tree.body or it in usage.from_outside
            if not it.name.startswith("_")
            if it in usage.from_outside
            or isinstance(it.node, ast.ClassDef | ast.FunctionDef)
            or (is_own_import(project, source, it) and it not in usage and not it.is_starred)
        }
    if names := names - {*(listed or ()), *names_in_computed_all(source)}:
        yield enlist(source, names)
