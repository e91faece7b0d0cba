"""Lists in `__all__` the imports that stay although only removed code read them."""

from collections.abc import Collection

import libcst as cst

from bridge.migration.code.exports import enlist, listed_names, names_in_computed_all
from bridge.migration.code.project import CopiedProject
from bridge.migration.code.rules.unused_imports import is_own_import, orphans
from bridge.migration.code.source import Source
from bridge.migration.code.usage import Usage


def rewrite(
    project: CopiedProject, source: Source, usage: Usage, once_read: Collection[str]
) -> cst.Module:
    scopes = project.scopes(source)
    names = {
        binding.name
        for binding in orphans(project, source, usage, once_read)
        if binding.is_global and scopes.is_certain(binding) and not binding.is_starred
        if "noqa"
        not in source.code(source.parents[binding.statement].with_changes(leading_lines=[]))
    }
    listed = listed_names(source)
    if names and listed is None:
        # A new `__all__` must hide nothing from a star import.
        own = [found for found in scopes.bindings if found.is_global and scopes.is_certain(found)]
        names |= {
            binding.name
            for binding in scopes.bindings
            if binding in usage.from_outside
            or (binding in own and isinstance(binding.node, cst.ClassDef | cst.FunctionDef))
            or (
                binding in own
                and is_own_import(project, source, binding)
                and not (binding in usage or binding.is_starred)
            )
            if not binding.name.startswith("_")
        }
    names -= {*(listed or ()), *names_in_computed_all(source)}
    return enlist(source, names) if names else source.module
