"""Which bindings the copied code reads."""

import ast
import contextlib
from collections.abc import Iterator

from bridge.migration.code.exports import names_in_computed_all
from bridge.migration.code.modules import Module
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
        for source in project.sources.values():
            self._read(source)

    def __contains__(self, binding: Binding) -> bool:
        return binding in self.in_own_file or binding in self.from_outside

    def _read(self, source: Source) -> None:
        project, scopes = self._project, self._project.scopes(source)
        for name, node in _names_read(source):
            self._mark(source, scopes.reaching(name, node), self.in_own_file)
        for name in names_in_computed_all(source):
            self._mark(source, scopes.exported(name), self.in_own_file)
        for node in source.nodes:
            if isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    self._mark_member(project.origin(source, node), alias.name)
            elif isinstance(node, ast.Attribute):
                self._mark_member(project.meaning(source, node.value), node.attr)
        for node, meaning in project.references(source):
            if isinstance(meaning, Module):
                self._open(project.source_of(meaning))
            elif self._reads_globals(source, node, meaning):
                self._open(source)

    def _reads_globals(self, source: Source, node: ast.expr, meaning: Meaning) -> bool:
        if isinstance(node, ast.Name) and node.id in ("eval", "exec", "globals"):
            return not self._project.scopes(source).reaching(node.id, node)
        return meaning == "sys.modules" and "__name__" in ast.unparse(source.parents[node])

    def _open(self, source: Source | None) -> None:
        if source is not None and source not in self.open_files:
            self.open_files.add(source)
            bindings = [it for it in self._project.scopes(source).bindings if it.is_global]
            self._mark(source, bindings, self.from_outside)

    def _mark_member(self, module: Meaning, name: str) -> None:
        if source := self._project.source_of(module):
            self._mark(source, self._project.scopes(source).exported(name), self.from_outside)

    def _mark(self, source: Source, bindings: list[Binding], marked: set[Binding]) -> None:
        for binding in bindings:
            if binding not in marked:
                marked.add(binding)
                if binding.is_starred:
                    self._mark_member(self._project.origin(source, binding.statement), binding.name)


def _names_read(source: Source) -> Iterator[tuple[str, ast.AST]]:
    for node in source.nodes:
        if isinstance(node, ast.Name):
            is_updated = isinstance(source.parents[node], ast.AugAssign)
            if is_updated or not isinstance(node.ctx, ast.Store):
                yield node.id, node
        elif annotation := getattr(node, "annotation", None) or getattr(node, "returns", None):
            yield from ((name, annotation) for name in _quoted_names(annotation))


def _quoted_names(annotation: ast.AST) -> Iterator[str]:
    for node in ast.walk(annotation):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            with contextlib.suppress(SyntaxError, ValueError):
                inner = ast.walk(ast.parse(node.value, mode="eval"))
                yield from (it.id for it in inner if isinstance(it, ast.Name))
