"""Takes out Catalyst's names that nothing reads, and imports that only removed code read."""

import ast
from collections.abc import Collection
from pathlib import Path

import libcst as cst
from libcst import metadata

from bridge.migration.code.commas import items_of
from bridge.migration.code.editing import Edits
from bridge.migration.code.exports import listed_names, unlist
from bridge.migration.code.project import CopiedProject
from bridge.migration.code.scopes import Binding
from bridge.migration.code.served import needs_bridge
from bridge.migration.code.source import Source
from bridge.migration.code.usage import Usage


def rewrite(
    project: CopiedProject, source: Source, usage: Usage, once_read: Collection[str]
) -> cst.Module:
    """`once_read` are the imported names that the file read before any edit."""
    bindings = project.scopes(source).bindings
    doomed = {
        binding
        for binding in bindings
        if binding not in usage and not isinstance(binding.scope, metadata.ClassScope)
        if needs_bridge(project.bound_meaning(source, binding))
    }
    spare = {found for found in orphans(project, source, usage, once_read) if found not in usage}
    doomed |= {binding for binding in spare if not _is_export(project, source, binding)}
    running = {binding.statement for binding in bindings if binding not in doomed}
    doomed -= {
        binding
        for binding in doomed
        if binding.statement not in running
        or isinstance(project.bound_meaning(source, binding), Path)
        if _import_has_effects(project, source, binding, set())
    }
    nodes = {found.node for found in doomed} - {
        found.node for found in bindings if found not in doomed
    }
    nodes -= {found.node for found in spare if _tests_for_library(project, source, found, nodes)}

    edits = Edits(source)
    for binding in (found for found in doomed if found.node in nodes):
        targets = getattr(binding.statement, "targets", ())
        if isinstance(binding.node, cst.ImportAlias):
            edits.remove(binding.node)
        elif nodes.issuperset(target.target for target in targets):
            edits.remove(binding.statement)
    # A star import that stays is narrowed to the names in use.
    gone = {
        binding
        for binding in doomed
        if binding.node in nodes
        or (binding.is_starred and needs_bridge(project.origin(source, binding.statement)))
    }
    staying = {binding.name for binding in bindings if binding.is_global and binding not in gone}
    unlist(edits, {binding.name for binding in gone if binding.is_global} - staying)
    return edits.apply()


def orphans(
    project: CopiedProject, source: Source, usage: Usage, once_read: Collection[str]
) -> list[Binding]:
    """Imports that the file no longer reads."""
    bindings = project.scopes(source).bindings
    read = {(binding.scope, binding.name) for binding in bindings if binding in usage.in_own_file}
    return [
        binding
        for binding in bindings
        if binding.is_import and binding.name in once_read
        if (binding.scope, binding.name) not in read
    ]


def is_own_import(project: CopiedProject, source: Source, binding: Binding) -> bool:
    modules = project.origin(source, binding.statement), project.bound_meaning(source, binding)
    return binding.is_import and any(isinstance(module, Path) for module in modules)


def _is_export(project: CopiedProject, source: Source, binding: Binding) -> bool:
    is_package = source.path.name == "__init__.py"
    return binding.is_global and (
        binding.name in (listed_names(source) or ())
        or (is_package and is_own_import(project, source, binding))
    )


def _tests_for_library(
    project: CopiedProject, source: Source, binding: Binding, doomed: set[cst.CSTNode]
) -> bool:
    """In a `try` that does more, the import decides which branch runs."""
    block = source.statement_of(source.parents[binding.statement])
    if not isinstance(block, cst.Try) or source.enclosing(binding.node, cst.ExceptHandler):
        return False
    lines = [*block.body.body, *(block.orelse.body.body if block.orelse else ())]
    statements = [
        statement
        for line in lines
        for statement in (line.body if isinstance(line, cst.SimpleStatementLine) else [line])
    ]
    return not needs_bridge(project.bound_meaning(source, binding)) and not all(
        items_of(statement) and doomed.issuperset(items_of(statement)) for statement in statements
    )


def _import_has_effects(
    project: CopiedProject, source: Source, binding: Binding, seen: set[Source]
) -> bool:
    """Whether an own module that the import runs does more than define names."""
    if not binding.is_import:
        return False
    modules = [project.origin(source, binding.statement), project.bound_meaning(source, binding)]
    if isinstance(binding.statement, cst.Import):
        modules.append(project.module(source, binding.node.evaluated_name))
    for other in filter(None, map(project.source_of, modules)):
        has_run = other.path.name == "__init__.py" and other.path.parent in source.path.parents
        if other in seen or has_run:
            continue
        seen.add(other)
        bindings = project.scopes(other).bindings if other in project.involved else []
        imports = (found for found in bindings if found.is_global)
        if not all(map(_only_defines, other.tree.body)) or any(
            _import_has_effects(project, other, found, seen) for found in imports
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
            return not any(isinstance(node, ast.Call) for node in ast.walk(statement))
    return False
