"""Which bindings a project's code reads."""

from pathlib import Path

import libcst as cst

from bridge.migration.code.exports import names_in_computed_all
from bridge.migration.code.project import CopiedProject, Meaning
from bridge.migration.code.scopes import Binding
from bridge.migration.code.source import Source


class Usage:
    """An entry in `__all__` is no use by itself."""

    def __init__(self, project: CopiedProject) -> None:
        self._project = project
        self.in_own_file: set[Binding] = set()
        self.from_outside: set[Binding] = set()
        self.open_files: set[Source] = set()
        """Those whose names are looked up by text, so that any may be needed."""
        for source in project.involved:
            self._read(source)

    def __contains__(self, binding: Binding) -> bool:
        return binding in self.in_own_file or binding in self.from_outside

    def _read(self, source: Source) -> None:
        project, scopes = self._project, self._project.scopes(source)
        for name in names_in_computed_all(source):
            self._mark(source, scopes.exported(name), self.in_own_file)
        for node in source.find(cst.ImportAlias):
            self._mark_member(project.origin(source, source.parents[node]), node.evaluated_name)
        for read, meanings in project.references(source):
            bindings = scopes.reaching(read.names[0], read.nodes[0])
            self._mark(source, bindings, self.in_own_file)
            for owner, name in zip(meanings, read.names[1:], strict=False):
                self._mark_member(owner, name)
            if isinstance(meanings[-1], Path):
                self._open(project.source_of(meanings[-1]))
            elif (read.names[0] in ("eval", "exec", "globals") and not bindings) or (
                meanings[-1] == "sys.modules"
                and "__name__" in source.code(source.parents[read.nodes[-1]])
            ):
                self._open(source)

    def _open(self, source: Source | None) -> None:
        if source and source in self._project.involved and source not in self.open_files:
            self.open_files.add(source)
            bindings = self._project.scopes(source).bindings
            self._mark(source, [found for found in bindings if found.is_global], self.from_outside)

    def _mark_member(self, module: Meaning, name: str) -> None:
        if (source := self._project.source_of(module)) and source in self._project.involved:
            self._mark(source, self._project.scopes(source).exported(name), self.from_outside)

    def _mark(self, source: Source, bindings: list[Binding], marked: set[Binding]) -> None:
        for binding in bindings:
            if binding not in marked:
                marked.add(binding)
                if binding.is_starred:
                    self._mark_member(self._project.origin(source, binding.statement), binding.name)
