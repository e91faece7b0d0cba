"""The distributions that the copied code imports."""

import ast
import importlib.metadata
import sys
from collections.abc import Iterable, Iterator

from bridge.migration.code.project import CopiedProject
from bridge.migration.code.rules.dynamic_imports import imports_by_text
from bridge.migration.code.source import Source


def imported_libraries(project: CopiedProject, own: Iterable[str] = ()) -> list[str]:
    """Installed ones only: a name guessed from an import may be a stranger's package."""
    skipped = {*sys.stdlib_module_names, "bridge", "catalyst", "", *own}
    modules = {
        name
        for source in project.sources.values()
        for name in _imported_names(project, source)
        if name.partition(".")[0] not in skipped and isinstance(project.module(source, name), str)
    }
    contents = (
        {library: _contents(library) for library in importlib.metadata.distributions()}
        if modules
        else {}
    )
    names = {
        library.metadata["Name"] for module in modules for library in _providers(module, contents)
    }
    return sorted(filter(None, names), key=str.lower)


def _imported_names(project: CopiedProject, source: Source) -> Iterator[str]:
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
    yield from (name for _, _, name in imports_by_text(project, source))


def _contents(distribution: importlib.metadata.Distribution) -> str:
    """A path to a line. An editable install has only its top-level names."""
    top_level = (distribution.read_text("top_level.txt") or "").split()
    return "\n".join(
        ["", *(f"{name}/" for name in top_level), distribution.read_text("RECORD") or ""]
    )


def _providers(
    module: str, contents: dict[importlib.metadata.Distribution, str]
) -> list[importlib.metadata.Distribution]:
    """Several may share a top-level package, such as `google`; the submodule tells them apart."""
    found: list[importlib.metadata.Distribution] = []
    path = ""
    for part in module.split("."):
        path += f"/{part}" if path else f"\n{part}"
        starts = [path + end for end in ("/", ".py", ".cpython", ".abi3", ".so")]
        holding = [
            library
            for library in found or contents
            if any(start in contents[library] for start in starts)
        ]
        found = holding or found
        if len(holding) < 2:
            break
    return found[:1]
