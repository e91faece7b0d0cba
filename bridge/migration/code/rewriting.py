"""The rules in their order. Each reads the files as the one before left them."""

from collections.abc import Collection, Iterable, Mapping
from functools import partial
from pathlib import Path

import libcst as cst

from bridge.migration.code.project import CopiedProject, Rule
from bridge.migration.code.rules import (
    catalyst_imports,
    dynamic_imports,
    installation,
    moved_attributes,
    moved_imports,
    package_exports,
    registration,
    unused_imports,
)
from bridge.migration.code.served import Served, needs_bridge
from bridge.migration.code.usage import Usage
from bridge.migration.code.uses import bridge_uses

_Names = Mapping[Path, Collection[str]]


def rewrite(
    project: CopiedProject,
    first_rules: Iterable[Rule],
    provided: Mapping[str, str],
    keep_registration: bool,
    script: Path | None,
) -> tuple[CopiedProject, bool]:
    """Returns the edited project, and whether it keeps its registration."""
    once_read = names_read(project)
    for rule in first_rules:
        project = project.apply(rule, everywhere=True)
    project = project.apply(installation.remove)
    if not keep_registration:
        unregistered = prune(
            project.settle(lambda step: step.apply(registration.rewrite)), once_read
        )
        keep_registration = registration.is_needed(project, unregistered)
    project = prune(project, once_read) if keep_registration else unregistered
    project = move(project, partial(_home, project.served, provided))
    usage = Usage(project)
    project = project.apply(
        lambda step, source: package_exports.rewrite(
            step, source, usage, () if source.path == script else once_read.get(source.path, ())
        )
    )
    project = project.apply(catalyst_imports.rewrite).apply(dynamic_imports.rewrite)
    if script is not None and any(bridge_uses(project, file) for file in project.involved):
        project = project.apply(
            lambda step, file: installation.add(step, file) if file.path == script else file.module,
            everywhere=True,
        )
    return project, keep_registration


def names_read(project: CopiedProject) -> _Names:
    read = Usage(project).in_own_file
    return {
        source.path: {
            binding.name for binding in project.scopes(source).bindings if binding in read
        }
        for source in project.involved
    }


def prune(project: CopiedProject, once_read: _Names | None = None) -> CopiedProject:
    """Without what nothing reads of Catalyst's and bridge's, and of the imports in `once_read`."""

    def step(project: CopiedProject) -> CopiedProject:
        rule = partial(unused_imports.rewrite, project, usage=Usage(project))
        return project.apply(
            lambda _, file: rule(file, once_read=(once_read or {}).get(file.path, ()))
        )

    return project.settle(step)


def move(project: CopiedProject, homes: moved_imports.Homes) -> CopiedProject:
    """Point every way to reach a definition at its new home. What the code patches stays."""
    patched = {
        project.served.origin(path) or path
        for source in project.involved
        for read, meanings in project.references(source)
        if read.names[1:] and needs_bridge(path := str(meanings[-1]))
        if isinstance(source.parents[read.nodes[-1]], cst.AssignTarget | cst.Del)
    }

    def home(path: str) -> str | None:
        is_whole = path == project.served.definition(path)
        return (
            homes(path)
            if is_whole and (project.served.origin(path) or path) not in patched
            else None
        )

    moved = project.apply(partial(moved_imports.spell_out_stars, usage=Usage(project), homes=home))
    for rule in (moved_imports.rewrite, moved_attributes.rewrite):
        moved = moved.apply(partial(rule, homes=home))
    return moved if moved is project else prune(moved)


def _home(served: Served, provided: Mapping[str, str], path: str) -> str | None:
    """`registry.Callback` is no class, and a class may have had several names."""
    found, origin = served.look_up(path), served.origin(path)
    if (library := served.library_home(path)) or not isinstance(found, type):
        return library
    names = (path.rpartition(".")[2], origin.name if origin else "", found.__name__)
    return next((provided[name] for name in names if name in provided), None)
