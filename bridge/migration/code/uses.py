"""What the edited code still takes from `bridge.compat`."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from bridge.migration.code import served
from bridge.migration.code.project import CopiedProject
from bridge.migration.code.rules.dynamic_imports import imports_by_text
from bridge.migration.code.source import Source


@dataclass(frozen=True)
class CompatUse:
    """The first line of a file that uses a name such as `utils.set_requires_grad`."""

    file: str
    line: int
    name: str


def compat_uses(project: CopiedProject) -> list[CompatUse]:
    found = []
    for path, source in project.sources.items():
        first_lines: dict[str, int] = {}
        for line, name in sorted(_uses(project, source)):
            first_lines.setdefault(name.removeprefix("catalyst."), line)
        file = str(project.layout.place(path))
        found += [CompatUse(file, line, name) for name, line in first_lines.items()]
    return sorted(found, key=lambda it: (it.file, it.line, it.name))


def _uses(project: CopiedProject, source: Source) -> list[tuple[int, str]]:
    read = [
        (node.lineno, served.definition(path))
        for node, meaning in project.references(source)
        if served.is_catalyst(path := str(meaning)) and not served.library_home(path)
    ]
    only_imported = [
        (line, path)
        for line, path in _imported(project, source)
        if not any(f"{name}.".startswith(f"{path}.") for _, name in read)
    ]
    by_text = [
        (call.lineno, "catalyst" + path.removeprefix(project.compat).rstrip("."))
        for call, _, path in imports_by_text(project, source)
        if path.startswith(project.compat)
    ]
    return read + only_imported + by_text


def _imported(project: CopiedProject, source: Source) -> Iterator[tuple[int, str]]:
    for node in source.nodes:
        if isinstance(node, ast.ImportFrom) and isinstance(
            origin := project.origin(source, node), str
        ):
            for alias in node.names:
                path = origin if alias.name == "*" else str(project.member(origin, alias.name))
                if served.is_catalyst(path):
                    yield alias.lineno, path
