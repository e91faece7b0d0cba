"""A Python file or notebook as a syntax tree that knows its imports and its places."""

import ast
import builtins
import collections
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from bridge.checking.findings import Finding, Place

_CATCHING = {"ImportError", "ModuleNotFoundError", "AttributeError", "Exception", "BaseException"}
_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_ALWAYS_CALLED = {"get_datasets", "get_loaders", "get_model"}
_PARSER = re.compile("parse|version|findall|match|search|split", re.IGNORECASE)


class Source:
    """`cells` gives, for a notebook, each code cell's number and the count of lines before it."""

    def __init__(
        self,
        path: Path,
        tree: ast.Module,
        cells: Sequence[tuple[int, int]] = (),
        installs_packages: bool = False,
    ) -> None:
        self.path, self.tree, self._cells = path, tree, cells
        self.installs_packages = installs_packages
        self.nodes = list(ast.walk(tree))
        self.imports = [imported for node in self.nodes for imported in _imports(node)]
        self.classes = [node for node in self.nodes if isinstance(node, ast.ClassDef)]
        self.calls = [node for node in self.nodes if isinstance(node, ast.Call)]
        self.stars = [name.removesuffix(".*") for _, name, local, _ in self.imports if local == "*"]
        self._called: set[ast.AST] = set()

    def place(self, node: ast.AST) -> Place:
        line = getattr(node, "lineno", 1)
        cell, before = next((cell for cell in reversed(self._cells) if cell[1] < line), (None, 0))
        return Place(str(self.path), line - before, cell)

    def resolve(self, node: ast.AST) -> str:
        """The import path that an expression stands for, or nothing."""
        if isinstance(node, ast.Attribute):
            owner = self.resolve(node.value)
            return owner and f"{owner}.{node.attr}"
        is_global = isinstance(node, ast.Name) and node not in self._shadowed
        return self._aliases.get(last_name(node), "") if is_global else ""

    def references(self) -> Iterator[tuple[ast.AST, str]]:
        """Each whole expression that reads something imported, with its import path."""
        inner = {node.value for node in self.nodes if isinstance(node, ast.Attribute)}
        for node in self.nodes:
            is_read = isinstance(getattr(node, "ctx", None), ast.Load) and node not in inner
            if is_read and (name := self.resolve(node)) and name not in self.patched:
                yield node, name

    def weigh(self, node: ast.AST, finding: Finding) -> Iterator[Finding]:
        """Drop a fault that the code expects, and soften one on a branch that may not be taken."""
        if node not in self._guarded:
            yield finding.softened() if node in self._conditional else finding

    def expects_absence(self, node: ast.AST) -> bool:
        return node in self._guarded

    def is_conditional(self, node: ast.AST) -> bool:
        return node in self._conditional

    def always_runs(self, node: ast.AST) -> bool:
        """Whether running the file reaches it: in no branch, and in no function that may idle."""
        return not (node in self._guarded or node in self._conditional or node in self._deferred)

    def note_called(self, functions: Iterable[ast.AST]) -> None:
        """Declare functions that another file or a config is sure to call."""
        if new := set(functions) - self._called:
            self._called |= new
            vars(self).pop("_deferred", None)

    def note_unreached(self, roots: Iterable[ast.AST]) -> None:
        """Declare code that no run leads to, whose faults count as those on a branch do."""
        self._conditional.update(_below(roots))
        vars(self).pop("_deferred", None)

    @functools.cached_property
    def _deferred(self) -> set[ast.AST]:
        """The functions' nodes, but for the functions that the file or Catalyst is sure to call."""
        functions = (node for node in self.nodes if isinstance(node, _FUNCTIONS))
        waiting = [node for node in functions if node not in self._called]
        while True:
            deferred = _below(waiting)
            calls = (call for call in self.calls if call not in deferred)
            called = {
                name for call in calls if call not in self._conditional for name in _started(call)
            }
            called |= _ALWAYS_CALLED
            idle = [node for node in waiting if getattr(node, "name", None) not in called]
            if idle == waiting:
                return deferred
            waiting = idle

    @property
    def main_block(self) -> list[ast.stmt]:
        tests = (node for node in self.tree.body if isinstance(node, ast.If))
        blocks = (node.body for node in tests if "__name__ ==" in ast.unparse(node.test))
        return [line for block in blocks for line in block]

    @functools.cached_property
    def definitions(self) -> dict[str, ast.ClassDef | ast.FunctionDef]:
        """The top-level classes and functions whose names have no other meaning in the file."""
        members = {member for node in self.classes for member in node.body}
        counts = collections.Counter(_bound_by(node) for node in self.nodes if node not in members)
        counts.update(local for _, _, local, _ in self.imports)
        return {
            node.name: node
            for node in self.tree.body
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and counts[node.name] == 1
        }

    @functools.cached_property
    def unbound(self) -> list[ast.Name]:
        """The names that only a star import could have brought."""
        annotations = (
            getattr(node, field, None) for node in self.nodes for field in ("annotation", "returns")
        )
        skipped = _below(filter(None, annotations))  # they may never be evaluated
        return [
            node
            for node in self.nodes
            if isinstance(node, ast.Name)
            and not (node.id in self.names or hasattr(builtins, node.id) or node.id[:2] == "__")
            and node not in skipped
        ]

    @functools.cached_property
    def from_imports(self) -> set[ast.AST]:
        statements = (node for node in self.nodes if isinstance(node, ast.ImportFrom))
        return {alias for statement in statements for alias in statement.names}

    @functools.cached_property
    def names(self) -> set[str]:
        """All that the file binds or imports."""
        return self.bound | {local for _, _, local, _ in self.imports}

    @functools.cached_property
    def words(self) -> set[str]:
        """All names and attributes in the file."""
        return _words(self.tree) | self.names

    def alias(self, local: str, meaning: str) -> None:
        """Declare a name that a star import brought."""
        if local not in self.bound:
            self._aliases.setdefault(local, meaning)

    @functools.cached_property
    def bound(self) -> set[str]:
        """The names that the file gives a meaning of its own, in any scope."""
        return set(filter(None, map(_bound_by, self.nodes)))

    @functools.cached_property
    def _aliases(self) -> dict[str, str]:
        meanings: dict[str, set[str]] = {}
        for _, _, local, meaning in self.imports:
            meanings.setdefault(local, set()).add(meaning)
        rebound = self.bound & meanings.keys()
        if rebound:
            local_nodes = _below(node for node in self.nodes if isinstance(node, _SCOPES))
            outer = (
                node for node in self.nodes if node not in local_nodes or node in self.tree.body
            )
            rebound &= set(map(_bound_by, outer))
        return {
            local: found.pop()
            for local, found in meanings.items()
            if len(found) == 1 and local not in rebound
        }

    @functools.cached_property
    def _shadowed(self) -> set[ast.AST]:
        """Where a function has its own `dl`, which is as often a loader as it is Catalyst's."""
        names = self.bound & self._aliases.keys()
        found: set[ast.AST] = set()
        for scope in (node for node in self.nodes if names and isinstance(node, _SCOPES)):
            inner = list(ast.walk(scope))
            own = names.intersection(map(_bound_by, inner[1:]))
            found.update(
                child for child in inner if isinstance(child, ast.Name) and child.id in own
            )
        return found

    @functools.cached_property
    def uses_catalyst(self) -> bool:
        return any(name.partition(".")[0] == "catalyst" for _, name, _, _ in self.imports)

    @property
    def installed_release(self) -> tuple[str, Place] | None:
        """The release that a call of `bridge.install` spells out, and where."""
        for call in self.calls:
            given = [*call.args, *(keyword.value for keyword in call.keywords)][:1]
            if self.resolve(call.func) == "bridge.install" and given:
                spelling = given[0].value if isinstance(given[0], ast.Constant) else None
                return None if spelling is None else (str(spelling), self.place(call))
        return None

    @functools.cached_property
    def adapts_to_release(self) -> bool:
        """It takes `catalyst.__version__` apart or compares it, and does not merely log it."""
        for node in self.nodes if self.uses_catalyst else ():
            parses = isinstance(node, ast.Call) and _PARSER.search(last_name(node.func))
            if parses or isinstance(node, ast.Compare | ast.Subscript | ast.Attribute):
                operands = map(self.resolve, ast.iter_child_nodes(node))
                if any(
                    operand.startswith("catalyst.") and operand.endswith("__version__")
                    for operand in operands
                ):
                    return True
        return False

    @functools.cached_property
    def patched(self) -> set[str]:
        attributes = (node for node in self.nodes if isinstance(node, ast.Attribute))
        return {
            self.resolve(attribute)
            for attribute in attributes
            if isinstance(attribute.ctx, ast.Store)
        }

    @functools.cached_property
    def _guarded(self) -> set[ast.AST]:
        roots: list[ast.AST] = []
        for node in self.nodes:
            if isinstance(node, ast.Try) and any(map(_catches_absence, node.handlers)):
                # A `try` around a whole run hides no fault: only imports are expected to fail.
                is_probe = any(
                    isinstance(member, ast.Import | ast.ImportFrom) for member in node.body
                )
                roots += [*node.body, *node.handlers, *node.orelse] if is_probe else []
            elif isinstance(node, ast.With) and _CATCHING & _words(node.items[0]):
                roots.append(node)
            elif isinstance(node, ast.If) and "TYPE_CHECKING" in _words(node.test):
                roots += node.body
        return _below(roots)

    @functools.cached_property
    def _conditional(self) -> set[ast.AST]:
        roots: list[ast.AST] = []
        for node in self.nodes:
            branches = isinstance(node, ast.If | ast.IfExp) and "__name__" not in _words(node.test)
            if branches or (
                isinstance(node, ast.Try) and any(map(_catches_absence, node.handlers))
            ):
                roots.append(node)
            elif isinstance(node, ast.BoolOp):
                roots += node.values[1:]
        return _below(roots)


def last_name(node: ast.AST) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _below(roots: Iterable[ast.AST]) -> set[ast.AST]:
    found: set[ast.AST] = set()
    for root in roots:
        if root not in found:
            found.update(ast.walk(root))
    return found


def _words(node: ast.AST) -> set[str]:
    return set(map(last_name, ast.walk(node)))


def _started(call: ast.Call) -> list[str]:
    """The file's functions that a call starts. A launcher is handed `main`."""
    is_method = isinstance(call.func, ast.Attribute) and last_name(call.func.value) == "self"
    names = [last_name(call.func)] if is_method or isinstance(call.func, ast.Name) else []
    return names + ["main"] * ("main" in map(last_name, call.args))


def _catches_absence(handler: ast.ExceptHandler) -> bool:
    """A handler that ends by raising only rewords the fault."""
    is_broad = handler.type is None or bool(_CATCHING & _words(handler.type))
    return is_broad and not isinstance(handler.body[-1], ast.Raise)


def _bound_by(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return node.id if isinstance(node.ctx, ast.Store) else None
    if isinstance(node, ast.arg | ast.alias):
        return getattr(node, "arg", None)
    # Definitions, `except ... as`, patterns and type parameters
    name = getattr(node, "name", None) or getattr(node, "rest", None)
    return name if isinstance(name, str) else None


def _imports(node: ast.AST) -> Iterator[tuple[ast.AST, str, str, str]]:
    """For each: the node, what it imports, the name that it binds and what that stands for."""
    if isinstance(node, ast.ImportFrom):
        module = "." * node.level + (node.module or "")
        for alias in node.names:
            name = f"{module}.{alias.name}" if node.module else module + alias.name
            yield alias, name, alias.asname or alias.name, name
    elif isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield alias, alias.name, alias.asname or top, alias.name if alias.asname else top
