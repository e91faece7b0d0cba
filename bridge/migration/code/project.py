"""What the names in the copied files stand for, across aliases and from file to file."""

import ast
from collections.abc import Iterator, Mapping
from pathlib import Path

from bridge.migration.code import served
from bridge.migration.code.exports import listed_names
from bridge.migration.code.layout import Layout
from bridge.migration.code.modules import Module, find_chain, imported_from
from bridge.migration.code.scopes import Binding, Scopes
from bridge.migration.code.source import Source

Meaning = str | Module | None
"""The dotted path of something in a library, an own module, or neither."""


class CopiedProject:
    """The copied files at one step of the rewrite. `compat` is the package that serves Catalyst."""

    def __init__(self, sources: Mapping[Path, Source], layout: Layout, compat: str) -> None:
        self.sources = sources
        self.layout = layout
        self.compat = compat
        self._scopes: dict[Path, Scopes] = {}
        self._meanings: dict[Binding, Meaning] = {}
        self._expanding: set[Path] = set()

    def scopes(self, source: Source) -> Scopes:
        if source.path not in self._scopes:
            self._expanding.add(source.path)
            self._scopes[source.path] = Scopes(source, lambda it: self._starred(source, it))
            self._expanding.discard(source.path)
        return self._scopes[source.path]

    def meaning(self, source: Source, node: ast.AST) -> Meaning:
        if isinstance(node, ast.Name):
            return self._choose(source, self.scopes(source).reaching(node.id, node))
        if isinstance(node, ast.Attribute):
            return self.member(self.meaning(source, node.value), node.attr)
        return None

    def member(self, owner: Meaning, name: str) -> Meaning:
        if isinstance(owner, str):
            return self._canonical(f"{owner}.{name}")
        if owner is None:
            return None
        source = self.source_of(owner)
        found = source and self._choose(source, self.scopes(source).exported(name))
        return found or owner.child(name)

    def bound_meaning(self, source: Source, binding: Binding) -> Meaning:
        if binding not in self._meanings:
            self._meanings[binding] = None  # ends a cycle
            self._meanings[binding] = self._follow(source, binding)
        return self._meanings[binding]

    def origin(self, source: Source, statement: ast.AST) -> Meaning:
        """The module of a `from` import."""
        if not isinstance(statement, ast.ImportFrom):
            return None
        module = imported_from(source.path, statement)
        if statement.level or self._is_own(module):
            return module
        return self._canonical(statement.module or "")

    def source_of(self, module: Meaning) -> Source | None:
        return self.sources.get(module.file) if isinstance(module, Module) and module.file else None

    def references(self, source: Source) -> Iterator[tuple[ast.expr, Meaning]]:
        """Each name that is read, with all the attributes after it."""
        for node in source.nodes:
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
                whole: ast.expr = node
                while isinstance(parent := source.parents[whole], ast.Attribute):
                    whole = parent
                yield whole, self.meaning(source, whole)

    def module(self, name: str) -> Meaning:
        chain = find_chain(name)
        if not (chain and self._is_own(chain[0])):
            return self._canonical(name)
        return chain[-1] if len(chain) == name.count(".") + 1 else None

    def _follow(self, source: Source, binding: Binding) -> Meaning:
        node, statement = binding.node, binding.statement
        if isinstance(node, ast.alias) and isinstance(statement, ast.Import):
            return self.module(node.name if node.asname else binding.name)
        if isinstance(node, ast.alias):
            name = binding.name if binding.is_starred else node.name
            return self.member(self.origin(source, statement), name)
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            return self.meaning(source, statement.value)
        return None

    def _choose(self, source: Source, bindings: list[Binding]) -> Meaning:
        """Of `try: import a` and `except ImportError: import b`, the one that works."""
        meanings = [it for binding in bindings if (it := self.bound_meaning(source, binding))]
        working = (it for it in meanings if served.look_up(it) is not None)
        return next(working, meanings[0] if meanings else None)

    def _starred(self, source: Source, statement: ast.ImportFrom) -> list[str]:
        origin = self.origin(source, statement)
        if served.is_catalyst(origin):
            return served.starred_names(str(origin))
        other = self.source_of(origin)
        if other is None or other.path in self._expanding:
            return []
        if (listed := listed_names(other)) is not None:
            return listed
        return [it.name for it in self.scopes(other).bindings if it.is_global and it.name[0] != "_"]

    def _is_own(self, module: Module | None) -> bool:
        if module is None:
            return False
        if module.file:
            return self.layout.place(module.file) is not None
        return any(file.is_relative_to(it) for it in module.folders for file in self.sources)

    def _canonical(self, path: str) -> str:
        is_compat = f"{path}.".startswith(f"{self.compat}.")
        return "catalyst" + path.removeprefix(self.compat) if is_compat else path
