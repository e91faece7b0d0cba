"""The names that a file binds and reads, by LibCST's scope analysis.

That analysis knows nothing of star imports, or that a later statement hides an earlier one.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import libcst as cst
from libcst import metadata

from bridge.migration.code.source import Source

DOTTED_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*(?:\.\w+)*")
_Star = Callable[[cst.ImportFrom], Iterable[str]]


@dataclass(frozen=True)
class Binding:
    """`node` is an import's alias or star, a definition, a parameter or an assignment's target."""

    name: str
    node: Any
    statement: Any
    scope: metadata.Scope

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, cst.ImportAlias | cst.ImportStar)

    @property
    def is_starred(self) -> bool:
        return isinstance(self.node, cst.ImportStar)

    @property
    def is_global(self) -> bool:
        return isinstance(self.scope, metadata.GlobalScope)


class Read(NamedTuple):
    """A name with all the attributes after it. `nodes` has the expression up to each of them.

    In an annotation that is written as a string, each of `nodes` is that string.
    """

    names: list[str]
    nodes: list[Any]


class Scopes:
    def __init__(self, source: Source, starred: _Star = lambda _: ()) -> None:
        self._source = source
        self._global = source.scopes[source.module].globals
        self._all = list(dict.fromkeys(filter(None, source.scopes.values())))
        self.bindings = [
            Binding(name, node.names, node, self._global)
            for node in source.find(cst.ImportFrom)
            if isinstance(node.names, cst.ImportStar)
            for name in dict.fromkeys(starred(node))
        ]
        self.bindings += [
            self._binding(assignment)
            for scope in self._all
            for assignment in scope.assignments
            if isinstance(assignment, metadata.Assignment) and "." not in assignment.name
        ]
        self._by_scope: dict[tuple[metadata.Scope, str], list[Binding]] = defaultdict(list)
        for binding in self.bindings:
            self._by_scope[binding.scope, binding.name].append(binding)

    @cached_property
    def reads(self) -> list[Read]:
        accessed: set[cst.CSTNode] = {
            access.node for scope in self._all for access in scope.accesses
        }
        accessed |= {node.target for node in self._source.find(cst.AugAssign)}
        nodes = (node for node in self._source.parents if node in accessed)
        return [read for node in nodes for read in self._reads_at(node)]

    def reaching(self, name: str, at: cst.CSTNode) -> list[Binding]:
        """The bindings that a name may have at a node, in their order."""
        scope = self._source.scopes[at]
        known = [found for found in scope[name] if isinstance(found, metadata.Assignment)]
        owner = known[0].scope if known else self._global
        found = self._by_scope.get((owner, name), [])
        if isinstance(owner, metadata.ClassScope):
            return self._still_bound(found, at) or self.reaching(name, owner.node)
        return self._still_bound(found, at) if len(found) > 1 else found

    def exported(self, name: str) -> list[Binding]:
        """The bindings that a name may have once the module has run."""
        found = self._by_scope.get((self._global, name), [])
        return self._still_bound(found, None) if len(found) > 1 else found

    def is_certain(self, binding: Binding) -> bool:
        """Whether its scope cannot run past it without the name getting this value."""
        holder = self._source.parents[binding.statement]
        while isinstance(holder, cst.SimpleStatementLine | cst.BaseSuite):
            holder = self._source.parents[holder]
        return holder is getattr(binding.scope, "node", self._source.module) and isinstance(
            binding.statement,
            cst.Import | cst.ImportFrom | cst.Assign | cst.FunctionDef | cst.ClassDef,
        )

    def _still_bound(self, bindings: list[Binding], at: cst.CSTNode | None) -> list[Binding]:
        source = self._source
        bindings = sorted(bindings, key=lambda binding: source.start(binding.node))
        position = source.end(source.module)
        if at is not None and bindings:
            position, is_once = self._when_run(at, bindings[0].scope)
            bindings = [
                binding
                for binding in bindings
                if not is_once
                or self._takes_effect(binding) <= position
                or source.scopes.get(binding.statement) is not binding.scope  # by `global`
            ]
        certain = [
            index
            for index, binding in enumerate(bindings)
            if self.is_certain(binding) and source.end(binding.statement) <= position
        ]
        return bindings[max(certain, default=0) :]

    def _takes_effect(self, binding: Binding) -> tuple[int, int]:
        """In `name = f(name)`, the value is read first."""
        is_last = isinstance(binding.statement, cst.Assign | cst.ClassDef | cst.FunctionDef)
        return self._source.end(binding.statement if is_last else binding.node)

    def _when_run(self, node: cst.CSTNode, scope: metadata.Scope) -> tuple[tuple[int, int], bool]:
        """The earliest place in a scope at which a node runs, and whether it runs only there."""
        source, inner = self._source, self._source.scopes[node]
        position = source.start(node)
        is_once = not source.enclosing(node, cst.For, cst.While, cst.Annotation, cst.BaseComp)
        is_deferred = False
        while inner is not scope and isinstance(inner, metadata.scope_provider.LocalScope):
            is_deferred |= isinstance(inner, metadata.FunctionScope)
            position = source.end(inner.node) if is_deferred else position
            inner = inner.parent
        return position, is_once and not is_deferred

    def _binding(self, assignment: metadata.Assignment) -> Binding:
        node = assignment.node
        if isinstance(assignment, metadata.ImportAssignment):
            node = self._source.enclosing(assignment.as_name, cst.ImportAlias)
        statement = node if isinstance(node, cst.Param) else self._source.statement_of(node)
        return Binding(assignment.name, node, statement, assignment.scope)

    def _reads_at(self, node: Any) -> Iterator[Read]:
        if isinstance(node, cst.BaseString):
            for text in DOTTED_NAME.findall(str(getattr(node, "evaluated_value", ""))):
                yield Read(text.split("."), [node] * (text.count(".") + 1))
            return
        while isinstance(node, cst.Attribute):
            node = node.value
        if isinstance(node, cst.Name):
            read = Read([node.value], [node])
            while isinstance(outer := self._source.parents[read.nodes[-1]], cst.Attribute):
                read.names.append(outer.attr.value)
                read.nodes.append(outer)
            yield read
