"""A Python file or notebook as a syntax tree that knows its imports and its places."""

import ast
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from bridge.checking.findings import Finding, Place

_CATCHING = {"ImportError", "ModuleNotFoundError", "AttributeError", "Exception", "BaseException"}
_SCOPES = (ast.FunctionDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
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
        """Whether running the file reaches it: in no branch, and in no function but `main`."""
        return not (node in self._guarded or node in self._conditional or node in self._deferred)

    @functools.cached_property
    def _deferred(self) -> set[ast.AST]:
        functions = (node for node in self.nodes if isinstance(node, ast.FunctionDef | ast.Lambda))
        return _below(node for node in functions if getattr(node, "name", "") != "main")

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


def _catches_absence(handler: ast.ExceptHandler) -> bool:
    return handler.type is None or bool(_CATCHING & _words(handler.type))


def _bound_by(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return node.id if isinstance(node.ctx, ast.Store) else None
    if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
        return node.name
    return node.arg if isinstance(node, ast.arg) else None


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
