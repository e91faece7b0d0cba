"""What the edited code still takes from bridge."""

from collections.abc import Iterator
from dataclasses import dataclass

import libcst as cst

from bridge.migration.code.project import CopiedProject
from bridge.migration.code.rules.dynamic_imports import imports_by_text
from bridge.migration.code.served import needs_bridge
from bridge.migration.code.source import Source


@dataclass(frozen=True)
class CompatUse:
    """The first line of a file that uses a name such as `utils.set_requires_grad`.

    A name of bridge's own starts with `bridge.`. In a notebook, `line` counts from `cell`'s start.
    """

    file: str
    line: int
    name: str
    cell: int | None = None


def bridge_uses(project: CopiedProject, source: Source) -> list[tuple[cst.CSTNode, str]]:
    """Each node that reaches for bridge, with the path of the definition or the module."""
    if source not in project.involved:
        return []
    served = project.served
    read = [
        (read.nodes[0], served.definition(path))
        for read, meanings in project.references(source)
        if needs_bridge(path := meanings[-1]) and isinstance(path, str)
    ]
    only_imported = [
        (node, path)
        for node, path in _imported(project, source)
        if not any(f"{name}.".startswith(f"{path}.") for _, name in read)
    ]
    by_text = [
        (call, served.canonical(path.rstrip(".")))
        for call, _, path in imports_by_text(project, source)
        if needs_bridge(path)
    ]
    return [*read, *only_imported, *by_text]


def first_uses(source: Source, file: str, uses: list[tuple[cst.CSTNode, str]]) -> list[CompatUse]:
    first_lines: dict[str, int] = {}
    for line, path in sorted((source.start(node)[0], path) for node, path in uses):
        first_lines.setdefault(path.removeprefix("catalyst."), line)
    found = []
    for name, line in first_lines.items():
        cell, line = source.notebook.locate(source.text, line) if source.notebook else (None, line)
        found.append(CompatUse(file, line, name, cell))
    return found


def _imported(project: CopiedProject, source: Source) -> Iterator[tuple[cst.CSTNode, str]]:
    for node in [*source.find(cst.ImportAlias), *source.find(cst.ImportStar)]:
        statement = source.parents[node]
        path = project.origin(source, statement)
        if isinstance(node, cst.ImportAlias) and isinstance(statement, cst.Import):
            path = project.module(source, node.evaluated_name)
        elif isinstance(node, cst.ImportAlias) and isinstance(path, str):
            path = project.member(path, node.evaluated_name)
        if isinstance(path, str) and needs_bridge(path):
            yield node, path
