"""The rules in their order. Each reads the files as the one before left them."""

from collections.abc import Callable, Collection, Iterable
from functools import partial

from bridge.migration.code.project import CopiedProject
from bridge.migration.code.rules import (
    catalyst_imports,
    detached_bases,
    dynamic_imports,
    library_attributes,
    own_paths,
    package_exports,
    registration,
    unused_imports,
)
from bridge.migration.code.source import Edit, Source
from bridge.migration.code.usage import Usage


def rewrite(
    project: CopiedProject, detached: Collection[type], keep_registration: bool
) -> tuple[CopiedProject, bool]:
    """Returns the edited project, and whether it keeps its registration."""
    usage = Usage(project)
    once_read = {
        path: {it.name for it in project.scopes(source).bindings if it in usage.in_own_file}
        for path, source in project.sources.items()
    }

    def apply_with_usage(
        project: CopiedProject, rule: Callable[..., Iterable[Edit]]
    ) -> CopiedProject:
        usage = Usage(project)
        return _apply(project, lambda _, it: rule(project, it, usage, once_read[it.path]))

    def prune(project: CopiedProject) -> CopiedProject:
        return _settle(project, partial(apply_with_usage, rule=unused_imports.edits))

    project = _apply(project, partial(detached_bases.edits, detached=detached))
    project = _apply(_apply(project, own_paths.edits), library_attributes.edits)
    if not keep_registration:
        unregistered = prune(_settle(project, partial(_apply, rule=registration.edits)))
        keep_registration = registration.is_needed(unregistered)
    project = prune(project) if keep_registration else unregistered
    project = apply_with_usage(project, package_exports.edits)
    project = _apply(project, partial(catalyst_imports.edits, usage=Usage(project)))
    return _apply(project, dynamic_imports.edits), keep_registration


def _apply(
    project: CopiedProject, rule: Callable[[CopiedProject, Source], Iterable[Edit]]
) -> CopiedProject:
    sources = {path: it.edited(rule(project, it)) for path, it in project.sources.items()}
    return (
        project
        if sources == project.sources
        else CopiedProject(sources, project.layout, project.compat)
    )


def _settle(
    project: CopiedProject, step: Callable[[CopiedProject], CopiedProject]
) -> CopiedProject:
    """One removal may make way for the next."""
    while (edited := step(project)) is not project:
        project = edited
    return project
