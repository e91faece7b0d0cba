"""What the names in a project's files stand for, across aliases and from file to file."""

import ast
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import libcst as cst
from libcst.helpers import get_full_name_for_node

from bridge.migration.code.exports import listed_names
from bridge.migration.code.scopes import Binding, Read, Scopes
from bridge.migration.code.served import Served, is_catalyst, needs_bridge
from bridge.migration.code.source import Source

_MENTION = re.compile(r"\b(catalyst|bridge)\b")

Meaning = str | Path | None
"""The dotted path of something in a library, an own module's path without suffix, or neither."""

Rule = Callable[["CopiedProject", Source], cst.Module]
"""Returns the file's new tree, or `source.module` to leave it alone."""


class Definition(NamedTuple):
    """A class, function or object of Catalyst's."""

    name: str
    """What Catalyst called it where it defined it, by whichever path or alias it is reached."""

    path: str
    value: Any
    """What serves it in the project's release."""


class CopiedProject:
    """The files at one step of a rewrite. `locate` gives the places of a top-level module."""

    def __init__(
        self,
        sources: Mapping[Path, Source],
        served: Served,
        locate: Callable[[str, Source], list[Path]],
        once_involved: Collection[Path] = (),
    ) -> None:
        self.sources = sources
        self._once_involved = once_involved
        self.served = served
        self._locate = locate
        self._scopes: dict[Path, Scopes] = {}
        self._meanings: dict[Binding, Meaning] = {}
        self._expanding: set[Path] = set()

    @cached_property
    def involved(self) -> list[Source]:
        """Only these may reach Catalyst or bridge. The others are spared the slow analysis."""
        return [
            source
            for source in self.sources.values()
            if source.path in self._once_involved
            or source.notebook
            or _MENTION.search(source.text)
            or any(self._imports_own(source, node) for node in ast.walk(source.tree))
        ]

    def apply(self, rule: Rule, everywhere: bool = False) -> "CopiedProject":
        """To the involved files, or to all. The project itself, if the rule changes nothing."""
        files = self.sources.values() if everywhere else self.involved
        sources = {
            **self.sources,
            **{file.path: file.rewritten(rule(self, file)) for file in files},
        }
        if sources == self.sources:
            return self
        involved = {file.path for file in self.involved}
        return CopiedProject(sources, self.served, self._locate, involved)

    def settle(self, step: Callable[["CopiedProject"], "CopiedProject"]) -> "CopiedProject":
        """One removal may make way for the next."""
        return self if (edited := step(self)) is self else edited.settle(step)

    def definition(self, source: Source, node: cst.CSTNode) -> Definition | None:
        """Which of Catalyst's definitions an expression of `source.module` is, if any."""
        path = self.meaning(source, node)
        if not (isinstance(path, str) and is_catalyst(path)) or self.served.is_module(path):
            return None
        value, origin = self.served.look_up(path), self.served.origin(path)
        if value is None or path != self.served.definition(path):
            return None
        return Definition(origin.name if origin else path.rpartition(".")[2], path, value)

    def scopes(self, source: Source) -> Scopes:
        if source.path not in self._scopes:
            self._expanding.add(source.path)
            self._scopes[source.path] = Scopes(source, lambda node: self._starred(source, node))
            self._expanding.discard(source.path)
        return self._scopes[source.path]

    def meaning(self, source: Source, node: cst.CSTNode) -> Meaning:
        if isinstance(node, cst.Name) and node in source.scopes:
            return self._choose(source, self.scopes(source).reaching(node.value, node))
        if isinstance(node, cst.Attribute):
            return self.member(self.meaning(source, node.value), node.attr.value)
        return None

    def references(self, source: Source) -> Iterator[tuple[Read, list[Meaning]]]:
        """Each name that is read, with the meaning up to each of its attributes."""
        scopes = self.scopes(source)
        for read in scopes.reads:
            meanings = [self._choose(source, scopes.reaching(read.names[0], read.nodes[0]))]
            for name in read.names[1:]:
                meanings.append(self.member(meanings[-1], name))
            yield read, meanings

    def member(self, owner: Meaning, name: str) -> Meaning:
        if not isinstance(owner, Path):
            return owner and self.served.canonical(f"{owner}.{name}")
        source = self.source_of(owner)
        found = None
        if source and source in self.involved:
            found = self._choose(source, self.scopes(source).exported(name))
        return found or (owner / name if owner / name in self._modules else None)

    def bound_meaning(self, source: Source, binding: Binding) -> Meaning:
        if binding not in self._meanings:
            self._meanings[binding] = None  # ends a cycle
            self._meanings[binding] = self._follow(source, binding)
        return self._meanings[binding]

    def origin(self, source: Source, statement: cst.CSTNode) -> Meaning:
        """The module of a `from` import."""
        if not isinstance(statement, cst.ImportFrom):
            return None
        name = module_name(statement)
        if not (level := len(statement.relative)):
            return self.module(source, name)
        folders = source.path.parents
        return folders[level - 1].joinpath(*name.split(".")) if level <= len(folders) else None

    def module(self, source: Source, name: str) -> Meaning:
        top, *rest = name.split(".")
        own = [place for place in self._locate(top, source) if place in self._modules]
        found = [place.joinpath(*rest) for place in own]
        found.sort(key=lambda place: place not in self._modules)  # a namespace has several folders
        return found[0] if found else self.served.canonical(name)

    def source_of(self, module: Meaning) -> Source | None:
        if not isinstance(module, Path):
            return None
        return self.sources.get(module / "__init__.py") or self.sources.get(Path(f"{module}.py"))

    @cached_property
    def _modules(self) -> set[Path]:
        return {place for path in self.sources for place in (path.with_suffix(""), *path.parents)}

    def _imports_own(self, source: Source, node: ast.AST) -> bool:
        if isinstance(node, ast.ImportFrom):
            return bool(node.level) or isinstance(self.module(source, node.module or ""), Path)
        names = node.names if isinstance(node, ast.Import) else ()
        return any(isinstance(self.module(source, alias.name), Path) for alias in names)

    def _follow(self, source: Source, binding: Binding) -> Meaning:
        node, statement = binding.node, binding.statement
        if isinstance(statement, cst.Import):
            return self.module(source, node.evaluated_name if node.asname else binding.name)
        if binding.is_import:
            name = binding.name if binding.is_starred else node.evaluated_name
            return self.member(self.origin(source, statement), name)
        if isinstance(source.parents[node], cst.AssignTarget | cst.AnnAssign) and statement.value:
            return self.meaning(source, statement.value)
        return None

    def _choose(self, source: Source, bindings: list[Binding]) -> Meaning:
        """Of `try: import a` and `except ImportError: import b`, the one that works."""
        meanings = list(filter(None, (self.bound_meaning(source, found) for found in bindings)))
        working = (meaning for meaning in meanings if self.served.look_up(meaning) is not None)
        return next(working, meanings[0] if meanings else None)

    def _starred(self, source: Source, statement: cst.ImportFrom) -> list[str]:
        origin = self.origin(source, statement)
        if needs_bridge(origin):
            return self.served.starred_names(str(origin))
        other = self.source_of(origin)
        if other is None or other.path in self._expanding:
            return []
        if (listed := listed_names(other)) is not None:
            return listed
        names = {binding.name for binding in self.scopes(other).bindings if binding.is_global}
        return sorted(name for name in names if not name.startswith("_"))


def module_name(statement: cst.ImportFrom) -> str:
    """Without the dots of a relative import."""
    return (statement.module and get_full_name_for_node(statement.module)) or ""
