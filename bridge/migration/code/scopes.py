"""Which statement of a file gives a name its value."""

import ast
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from bridge.migration.code.source import Source

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


@dataclass(frozen=True)
class Binding:
    """`node` is the alias of an import, a definition, a parameter or an assignment's target."""

    name: str
    node: ast.AST
    statement: ast.AST
    scope: ast.AST

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.alias)

    @property
    def is_starred(self) -> bool:
        return isinstance(self.node, ast.alias) and self.node.name == "*"

    @property
    def is_global(self) -> bool:
        return isinstance(self.scope, ast.Module)


class Scopes:
    def __init__(self, source: Source, starred: Callable[[ast.ImportFrom], Iterable[str]]) -> None:
        self._source = source
        self._starred = starred
        self._outer_names = {
            (self._scopes_around(node)[0], name): isinstance(node, ast.Global)
            for node in source.nodes
            if isinstance(node, ast.Global | ast.Nonlocal)
            for name in node.names
        }
        found = [it for node in source.nodes for it in self._bound_by(node)]
        self.bindings = sorted(found, key=lambda it: source.start(it.node))
        self._by_scope: dict[tuple[ast.AST, str], list[Binding]] = defaultdict(list)
        for binding in self.bindings:
            self._by_scope[binding.scope, binding.name].append(binding)

    def reaching(self, name: str, at: ast.AST) -> list[Binding]:
        """The bindings that a name may have at a node."""
        found: list[Binding] = []
        scopes = self._scopes_around(at)
        for depth, scope in enumerate(scopes):
            if depth and isinstance(scope, ast.ClassDef):
                continue
            # A function runs no earlier than the end of the statement that holds it.
            path = [at, *self._source.ancestors(at)]
            is_deferred = any(isinstance(it, _Function) for it in scopes[:depth])
            holder = path[path.index(scope) - 1]
            position = self._source.end(holder) if is_deferred else self._source.start(at)
            found += self._still_bound(scope, name, position)
            if found and not isinstance(scope, ast.ClassDef):
                break
        return found

    def exported(self, name: str) -> list[Binding]:
        """The bindings that a name may have once the module has run."""
        return self._still_bound(self._source.tree, name, len(self._source.text))

    def _still_bound(self, scope: ast.AST, name: str, position: int) -> list[Binding]:
        bindings = self._by_scope.get((scope, name), [])
        certain = [
            index
            for index, it in enumerate(bindings)
            if self._source.parents.get(it.statement) is scope
            and not isinstance(it.statement, ast.For | ast.AugAssign | ast.AnnAssign)
            and hasattr(it.statement, "lineno")
            and self._source.end(it.statement) <= position
        ]
        return bindings[max(certain, default=0) :]

    def _bound_by(self, node: ast.AST) -> Iterator[Binding]:
        parent = self._source.parents.get(node, node)
        statement = node
        names: Iterable[str]
        match node:
            case ast.alias(name="*") if isinstance(parent, ast.ImportFrom):
                names, statement = dict.fromkeys(self._starred(parent)), parent
            case ast.alias():
                names, statement = [node.asname or node.name.partition(".")[0]], parent
            case ast.Name(ctx=ast.Store()):
                names, statement = [node.id], parent
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                names = [node.name]
            case ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)):
                names = [name]
            case ast.arg():
                yield Binding(node.arg, node, node, self._source.parents[parent])
                return
            case _:
                return
        scopes = self._scopes_around(node)
        for name in names:
            is_global = self._outer_names.get((scopes[0], name))
            scope = scopes[0 if is_global is None else -1 if is_global else 1]
            yield Binding(name, node, statement, scope)

    def _scopes_around(self, node: ast.AST) -> list[ast.AST]:
        """Innermost first. Decorators, defaults and bases belong to the scope outside."""
        scopes: list[ast.AST] = []
        path = [node, *self._source.ancestors(node)]
        for child, outer in itertools.pairwise(path):
            if isinstance(outer, _Function | ast.ClassDef):
                if child is outer.body or isinstance(child, ast.stmt):
                    scopes.append(outer)
            elif isinstance(outer, _Comprehension):
                if outer.generators[0].iter not in path:
                    scopes.append(outer)
            elif isinstance(outer, ast.Module):
                scopes.append(outer)
        return scopes
