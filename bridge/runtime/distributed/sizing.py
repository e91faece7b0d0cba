"""Reads the source to see whether a scheduler's arguments come from the length of the data.

The values alone cannot tell: `StepLR(11)` may mean half an epoch, or just eleven steps.
"""

import ast
import builtins
import enum
import linecache
import re
from collections.abc import Iterator
from typing import Any

from bridge.runtime.coordination.call_sites import CallSite, call_sites_of

_DATA = re.compile(r"load|data|train|sampl|batch|rows|set$|(^|_)(dl|ds|df|x|y)s?($|_)", re.I)
_RANKS = re.compile(r"world|num_processes|replicas|device_count|devices|gpu", re.I)
_NOT_NUMERIC = re.compile(r"optim(izer)?s?$|^opt$|^self$|^cls$")
_LIBRARIES = ("math", "np", "numpy", "torch", "sys", "os")
_FUNCTIONS = (ast.FunctionDef, ast.Lambda)


class Sizing(enum.IntEnum):
    """Where a scheduler's arguments come from. Of several findings, the highest counts."""

    WRITTEN = enum.auto()
    """They are literals in the code, a config or a command."""

    UNKNOWN = enum.auto()
    FROM_DATA = enum.auto()
    FOR_RANKS = enum.auto()
    """They depend on the number of ranks, so the code may have divided by it already."""


def sizing_of(scheduler: Any) -> Sizing:
    sites = call_sites_of(scheduler)
    if sites is None:
        return Sizing.UNKNOWN
    return max(_BackwardSlice(sites).findings(), default=Sizing.WRITTEN)


class _BackwardSlice:
    """Follows names back to what was assigned to them, and parameters to the callers' arguments."""

    def __init__(self, sites: list[CallSite]) -> None:
        trees = {site.file: _parse(site.file) for site in sites}
        nodes = [node for tree in trees.values() for node in ast.walk(tree)]
        self._parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        self._variables: dict[tuple[ast.AST, str], list[ast.AST]] = {}
        self._fields: dict[str, list[ast.AST]] = {}
        for node in nodes:
            self._note_bindings(node)
        self._calls = [_calls_at(trees[site.file], site) for site in sites]
        self._callers = {
            self._scope_of(call): outer
            for calls, outer in zip(self._calls, self._calls[1:], strict=False)
            for call in calls
        }
        self._seen: set[ast.AST] = set()

    def findings(self) -> Iterator[Sizing]:
        """Classify the arguments, and the body of a subclass's constructor, which may use any."""
        for calls in self._calls:
            if not calls:
                yield Sizing.UNKNOWN
            if not any(_name_of(call.func) == "__init__" for call in calls):
                yield from self._follow(*(part for call in calls for part in _arguments_of(call)))
                return
            yield from self._follow(*getattr(self._scope_of(calls[0]), "body", ()))

    # What is assigned

    def _note_bindings(self, node: ast.AST) -> None:
        match node:
            case ast.Assign(targets, value):
                for target in targets:
                    self._bind(target, value)
            case ast.AugAssign(target, _, value) | ast.AnnAssign(target, _, ast.expr() as value):
                self._bind(target, value)
            case ast.NamedExpr(target, value) | ast.For(target, value):
                self._bind(target, value)
            case ast.comprehension(target, value):
                self._bind(target, value)
            case ast.Call(ast.Attribute(owner, "append" | "extend" | "update"), values, keywords):
                for part in [*values, *keywords]:
                    self._bind(owner, part)
                    self._fields.setdefault(getattr(part, "arg", None) or "", []).append(part)
            case ast.FunctionDef(name):
                self._variables.setdefault((self._scope_of(node), name), []).append(node)
                self._fields.setdefault(name, []).append(node)
            case ast.Call(callee, _, keywords) if re.match("dict$|[A-Z]", _name_of(callee)):
                for keyword in keywords:
                    self._fields.setdefault(str(keyword.arg), []).append(keyword.value)
            case ast.Dict(keys, values):
                for key, value in zip(keys, values, strict=True):
                    self._fields.setdefault(str(getattr(key, "value", "")), []).append(value)

    def _bind(self, target: ast.AST, value: ast.AST) -> None:
        match target, value:
            case ast.Tuple(targets), ast.Tuple(values) if len(targets) == len(values):
                for pair in zip(targets, values, strict=True):
                    self._bind(*pair)
            case ast.Tuple(targets), _:
                for member in targets:
                    self._bind(member, value)
            case ast.Name(name), _:
                scope = self._scope_of(target)
                is_field = isinstance(scope, ast.ClassDef)
                table: dict[Any, list[ast.AST]] = self._fields if is_field else self._variables
                table.setdefault(name if is_field else (scope, name), []).append(value)
            case ast.Attribute(owner) | ast.Subscript(owner), _:
                self._fields.setdefault(_name_of(target), []).append(value)
                self._bind(owner, value)

    def _scope_of(self, node: ast.AST) -> ast.AST:
        while not isinstance(node := self._parents[node], (*_FUNCTIONS, ast.ClassDef, ast.Module)):
            pass
        return node

    # What is read

    def _follow(self, *nodes: ast.AST) -> Iterator[Sizing]:
        for node in nodes:
            if node not in self._seen:
                self._seen.add(node)
                yield from self._read(node)

    def _read(self, node: ast.AST) -> Iterator[Sizing]:
        name = _name_of(node)
        if _RANKS.search(name):
            yield Sizing.FOR_RANKS
        elif _NOT_NUMERIC.search(name):
            return
        elif (measured := _measured_by(node)) is not None:
            yield _sizing_by_length_of(measured)
        elif isinstance(node, ast.Name):
            yield from self._read_variable(node)
        elif isinstance(node, ast.Attribute | ast.Subscript) and name:
            is_called = getattr(self._parents[node], "func", None) is node
            if name in self._fields and _root_of(node) not in _LIBRARIES:
                yield from self._follow(*self._fields[name])
            elif is_called:
                yield from self._follow(node.value)
            elif _root_of(node) not in (*_LIBRARIES, "args"):
                yield Sizing.UNKNOWN
        elif isinstance(node, ast.FunctionDef):
            returned = (child for child in ast.walk(node) if isinstance(child, ast.Return | ast.If))
            yield from self._follow(*returned)
        else:
            yield from self._follow(*ast.iter_child_nodes(node))

    def _read_variable(self, node: ast.Name) -> Iterator[Sizing]:
        if node.id.endswith("loader"):  # a schedule can use only a loader's length
            yield Sizing.FROM_DATA
            return
        scope: ast.AST = node
        while not isinstance(scope, ast.Module):
            scope = self._scope_of(scope)
            values = self._variables.get((scope, node.id), [])
            given = self._given_for(scope, node.id)
            if values or given is not None:
                if not (values or given) and getattr(scope, "name", None) == "__init__":
                    yield Sizing.UNKNOWN  # the object was made in another file
                yield from self._follow(*values, *(given or ()))
                return
        if node.id not in _LIBRARIES and not hasattr(builtins, node.id):
            yield Sizing.UNKNOWN

    def _given_for(self, scope: ast.AST, name: str) -> list[ast.AST] | None:
        """Return the values that a parameter may hold, or None if the name is no parameter."""
        if not isinstance(scope, _FUNCTIONS):
            return None
        if not any(isinstance(node, ast.arg) and node.arg == name for node in ast.walk(scope.args)):
            return None
        ordered = [argument.arg for argument in (*scope.args.posonlyargs, *scope.args.args)]
        defaults = dict(zip(reversed(ordered), reversed(scope.args.defaults), strict=False))
        ordered = [argument for argument in ordered if argument not in ("self", "cls")]
        given: list[ast.AST] = []
        for call in self._callers.get(scope) or self._calls_by_name(scope):
            named = {keyword.arg: keyword.value for keyword in call.keywords}
            passed = dict(zip(ordered, call.args, strict=False)) | named
            is_unpacked = None in named or any(
                isinstance(argument, ast.Starred) for argument in call.args
            )
            if name in passed:
                given.append(passed[name])
            elif is_unpacked or name not in ordered:
                given += _arguments_of(call)
        return given or ([defaults[name]] if name in defaults else [])

    def _calls_by_name(self, function: ast.AST) -> list[ast.Call]:
        """Find the calls of a function that had returned before the scheduler was built."""
        is_constructor = getattr(function, "name", None) == "__init__"
        name = getattr(self._scope_of(function) if is_constructor else function, "name", None)
        return [
            node
            for node in self._parents
            if isinstance(node, ast.Call) and _name_of(node.func) == name
        ]


def _parse(file: str) -> ast.Module:
    """Parse a file. One that is gone or no longer parses gives an empty module."""
    try:
        return ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:
        return ast.parse("")


def _calls_at(tree: ast.Module, site: CallSite) -> list[ast.Call]:
    """Return the calls on a line, preferring the callee's name, then an optimizer argument."""
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    on_line = [call for call in calls if call.lineno <= site.line <= (call.func.end_lineno or 0)]
    named = [call for call in on_line if _name_of(call.func) in site.callees]
    passing = [
        call for call in on_line if call.args and _NOT_NUMERIC.search(_name_of(call.args[0]))
    ]
    return named or passing or on_line


def _arguments_of(call: ast.Call) -> list[ast.AST]:
    """Return a call's arguments without the optimizer, which is the first."""
    unpacked = [argument for argument in call.args[:1] if isinstance(argument, ast.Starred)]
    return [
        *unpacked,
        *call.args[1:],
        *(keyword for keyword in call.keywords if keyword.arg != "optimizer"),
    ]


def _name_of(node: ast.AST) -> str:
    match node:
        case ast.Name(name) | ast.Attribute(_, name) | ast.Subscript(_, ast.Constant(str(name))):
            return name
    return ""


def _root_of(node: ast.AST) -> str:
    is_chain = isinstance(node, ast.Attribute | ast.Subscript)
    return _root_of(node.value) if is_chain else _name_of(node)  # type: ignore[attr-defined]


def _measured_by(node: ast.AST) -> ast.AST | None:
    match node:
        case ast.Call(ast.Name("len"), [sized]) | ast.Attribute(sized, "shape" | "__len__"):
            return sized
    return None


def _sizing_by_length_of(sized: ast.AST) -> Sizing:
    # `runner.loader` is the rank's share.
    if isinstance(sized, ast.Attribute) and sized.attr == "loader":
        return Sizing.FOR_RANKS
    while not _name_of(sized) and isinstance(sized, ast.Subscript | ast.Call):
        sized = sized.value if isinstance(sized, ast.Subscript) else sized.func
    return Sizing.FROM_DATA if _DATA.search(_name_of(sized)) else Sizing.UNKNOWN
