"""Imports what is left of Catalyst from the library that owns it, or from `bridge.compat`."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator

from bridge.migration.code import served
from bridge.migration.code.project import CopiedProject
from bridge.migration.code.removal import remove_items, separator
from bridge.migration.code.source import Edit, Source
from bridge.migration.code.usage import Usage

_Import = tuple[str, str]
"""What follows `from`, and what follows `import`."""


def edits(project: CopiedProject, source: Source, usage: Usage) -> Iterator[Edit]:
    for node in source.nodes:
        if isinstance(node, ast.Import):
            moved = {
                alias: [_module_import(alias, project.compat)]
                for alias in node.names
                if served.is_catalyst(alias.name)
            }
            yield from _move(source, node, moved)
        elif (
            isinstance(node, ast.ImportFrom) and not node.level and served.is_catalyst(node.module)
        ):
            yield from _from_import(project, source, node, usage)


def _from_import(
    project: CopiedProject, source: Source, node: ast.ImportFrom, usage: Usage
) -> Iterator[Edit]:
    module = str(node.module)
    compat = project.compat + module.removeprefix("catalyst")
    moved: dict[ast.alias, list[_Import]] = {}
    for alias in node.names:
        if home := served.library_home(f"{module}.{alias.name}"):
            moved[alias] = [_import_as(*home, alias.asname or alias.name)]
        elif alias.name == "*" and source not in usage.open_files:
            bindings = project.scopes(source).bindings
            if names := sorted(it.name for it in bindings if it.node is alias and it in usage):
                homes = {it: served.library_home(f"{module}.{it}") or (compat, it) for it in names}
                moved[alias] = [_import_as(*home, name) for name, home in homes.items()]
    yield from _move(source, node, moved)
    if len(moved) < len(node.names):
        word = re.compile("catalyst").search(source.text, source.start(node))
        assert word is not None
        yield Edit(word.start(), word.end(), project.compat)


def _module_import(alias: ast.alias, compat: str) -> _Import:
    """`import catalyst.dl` binds the top package, whose submodules load when they are read."""
    path = compat + alias.name.removeprefix("catalyst") if alias.asname else compat
    package, _, name = path.rpartition(".")
    return _import_as(package, name, alias.asname or "catalyst")


def _import_as(module: str, name: str, bound: str) -> _Import:
    return module, name if name == bound else f"{name} as {bound}"


def _move(
    source: Source, node: ast.Import | ast.ImportFrom, moved: dict[ast.alias, list[_Import]]
) -> Iterator[Edit]:
    """Give some of a statement's names import statements of their own."""
    grouped: dict[str, list[str]] = defaultdict(list)
    for module, name in dict.fromkeys(it for imports in moved.values() for it in imports):
        grouped[module].append(name)
    lines = [f"from {module} import {', '.join(names)}" for module, names in grouped.items()]
    between = separator(source, node)
    if len(moved) == len(node.names):
        inner = (source.comments.get(it) for it in range(node.lineno, node.end_lineno or 0))
        comments = list(filter(None, inner)) if between != "; " else []
        yield source.replace(node, between.join([*comments, *lines]))
    elif moved:
        yield Edit(source.start(node), source.start(node), between.join([*lines, ""]))
        yield from remove_items(source, node.names, moved)
