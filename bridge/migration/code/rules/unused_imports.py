"""Takes out Catalyst's names that nothing reads, and imports that only removed code read."""

import ast
from collections.abc import Collection, Iterator

from bridge.migration.code import served
from bridge.migration.code.exports import listed_names, unlist
from bridge.migration.code.modules import Module
from bridge.migration.code.project import CopiedProject
from bridge.migration.code.removal import remove_items, remove_statements
from bridge.migration.code.scopes import Binding
from bridge.migration.code.source import Edit, Source
from bridge.migration.code.usage import Usage


def edits(
    project: CopiedProject, source: Source, usage: Usage, once_read: Collection[str]
) -> Iterator[Edit]:
    """`once_read` are the imported names that the file read before any edit."""
    bindings = project.scopes(source).bindings
    unused = [it for it in bindings if it not in usage and not isinstance(it.scope, ast.ClassDef)]
    doomed = {it for it in unused if _is_catalyst(project, source, it)}
    spare = {it for it in orphans(project, source, usage, once_read) if it not in usage}
    doomed |= {it for it in spare if not _is_export(project, source, it)}
    doomed = {it for it in doomed if not _import_has_effects(project, source, it, set())}
    nodes = {it.node for it in doomed} - {it.node for it in bindings if it not in doomed}
    nodes -= {it.node for it in spare if _tests_for_library(project, source, it, nodes)}

    statements: list[ast.AST] = []
    for node in source.nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            if nodes.issuperset(node.names):
                statements.append(node)
            else:
                yield from remove_items(source, node.names, nodes)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            statements += [node] if nodes.issuperset(targets) else []
    yield from remove_statements(source, statements)
    # A star import that stays is narrowed to the names in use.
    gone = {it for it in doomed if it.node in nodes or _is_catalyst_star(project, source, it)}
    staying = {it.name for it in bindings if it.is_global and it not in gone}
    yield from unlist(source, {it.name for it in gone if it.is_global} - staying)


def orphans(
    project: CopiedProject, source: Source, usage: Usage, once_read: Collection[str]
) -> list[Binding]:
    """Imports that the file no longer reads."""
    bindings = project.scopes(source).bindings
    read = {(it.scope, it.name) for it in bindings if it in usage.in_own_file}
    return [
        it
        for it in bindings
        if it.is_import and it.name in once_read and (it.scope, it.name) not in read
    ]


def is_own_import(project: CopiedProject, source: Source, binding: Binding) -> bool:
    return binding.is_import and any(
        isinstance(it, Module)
        for it in (
            project.origin(source, binding.statement),
            project.bound_meaning(source, binding),
        )
    )


def _is_catalyst(project: CopiedProject, source: Source, binding: Binding) -> bool:
    return served.is_catalyst(project.bound_meaning(source, binding))


def _is_catalyst_star(project: CopiedProject, source: Source, binding: Binding) -> bool:
    return binding.is_starred and served.is_catalyst(project.origin(source, binding.statement))


def _is_export(project: CopiedProject, source: Source, binding: Binding) -> bool:
    is_package = source.path.name == "__init__.py"
    return binding.is_global and (
        binding.name in (listed_names(source) or ())
        or (is_package and is_own_import(project, source, binding))
    )


def _tests_for_library(
    project: CopiedProject, source: Source, binding: Binding, doomed: set[ast.AST]
) -> bool:
    """In a `try` that does more, the import decides which branch runs."""
    block = source.parents[binding.statement]
    if not isinstance(block, ast.Try) or _is_catalyst(project, source, binding):
        return False
    return not all(
        isinstance(it, ast.Import | ast.ImportFrom) and doomed.issuperset(it.names)
        for it in (*block.body, *block.orelse)
    )


def _import_has_effects(
    project: CopiedProject, source: Source, binding: Binding, seen: set[Source]
) -> bool:
    """Whether an own module that the import runs does more than define names."""
    if not binding.is_import:
        return False
    modules = [project.origin(source, binding.statement), project.bound_meaning(source, binding)]
    if isinstance(binding.statement, ast.Import) and isinstance(binding.node, ast.alias):
        modules.append(project.module(binding.node.name))
    for other in filter(None, map(project.source_of, modules)):
        has_run = other.path.name == "__init__.py" and other.path.parent in source.path.parents
        if other in seen or has_run:
            continue
        seen.add(other)
        imports = (it for it in project.scopes(other).bindings if it.is_global)
        if not all(map(_only_defines, other.tree.body)) or any(
            _import_has_effects(project, other, it, seen) for it in imports
        ):
            return True
    return False


def _only_defines(statement: ast.stmt) -> bool:
    match statement:
        case ast.Import() | ast.ImportFrom() | ast.Pass() | ast.Expr(value=ast.Constant()):
            return True
        case ast.FunctionDef() | ast.ClassDef():
            return not statement.decorator_list
        case ast.Assign(targets=[ast.Name()]) | ast.AnnAssign(target=ast.Name()):
            return not any(isinstance(it, ast.Call) for it in ast.walk(statement))
    return False
