"""`from catalyst.x import Y` takes `Y` from its new home: torch, or a module of the project."""

from collections import defaultdict
from collections.abc import Callable

import libcst as cst

from bridge.migration.code.editing import Edits
from bridge.migration.code.project import CopiedProject
from bridge.migration.code.served import needs_bridge
from bridge.migration.code.source import Source
from bridge.migration.code.usage import Usage

Homes = Callable[[str], str | None]
"""From the path of a definition to the dotted path that replaces it, if one does."""


def rewrite(project: CopiedProject, source: Source, homes: Homes) -> cst.Module:
    edits = Edits(source)
    for statement in source.find(cst.ImportFrom):
        origin = project.origin(source, statement)
        if not needs_bridge(origin) or isinstance(statement.names, cst.ImportStar):
            continue
        moved: dict[str, list[str]] = defaultdict(list)
        for alias in statement.names:
            if home := homes(f"{origin}.{alias.evaluated_name}"):
                module, _, name = home.rpartition(".")
                moved[module].append(_as(name, alias.evaluated_alias or alias.evaluated_name))
                edits.remove(alias)
        for module, names in moved.items():
            edits.insert(statement, f"from {module} import {', '.join(dict.fromkeys(names))}")
    return edits.apply()


def spell_out_stars(
    project: CopiedProject, source: Source, usage: Usage, homes: Homes
) -> cst.Module:
    """Where names are looked up by text, the star stays above those that move."""
    edits = Edits(source)
    for star in source.find(cst.ImportStar):
        statement = source.parents[star]
        if not needs_bridge(origin := project.origin(source, statement)):
            continue
        bindings = [found for found in project.scopes(source).bindings if found.node is star]
        names = [binding.name for binding in bindings if binding in usage]
        if source in usage.open_files:
            read = (binding.name for binding in bindings if binding in usage.in_own_file)
            if names := [name for name in read if homes(f"{origin}.{name}")]:
                edits.insert(statement, source.code(statement).rstrip("; "))
        if names:
            aliases = [cst.ImportAlias(cst.Name(name)) for name in sorted(names)]
            space = cst.SimpleWhitespace(" ")
            spelled = statement.with_changes(names=aliases, whitespace_after_import=space)
            edits.change(statement, lambda _, spelled=spelled: spelled)  # type: ignore[misc]
    return edits.apply()


def import_as(path: str, bound: str) -> str:
    module, _, name = path.rpartition(".")
    return f"from {module} import {_as(name, bound)}"


def _as(name: str, bound: str) -> str:
    return name if name == bound else f"{name} as {bound}"
