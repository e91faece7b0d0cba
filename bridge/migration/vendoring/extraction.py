"""One definition of bridge's as plain Python, with bridge's own machinery taken out."""

import ast
import contextlib
import functools
import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import libcst as cst
from libcst.metadata import ClassScope

from bridge import releases
from bridge.errors import BridgeError
from bridge.migration.code.editing import Edits
from bridge.migration.code.rules.moved_imports import import_as
from bridge.migration.code.scopes import Read
from bridge.migration.code.source import Source
from bridge.migration.vendoring import messages
from bridge.migration.vendoring.folding import Folding
from bridge.migration.vendoring.symbols import (
    Imported,
    Symbol,
    analysed,
    is_registry_mixin,
    resolve,
    resolve_read,
)

Target = Symbol | Imported
PLACEHOLDER = re.compile(r"\b_global_(\d+)_\b")

# What only `--continue`, the pooling across ranks and the descriptions read.
_BOOKKEEPING = {"Stateful", "Poolable", "computes", "over_all_ranks", "notify_if_short"}
_MEMBERS = {"_state_keys", "_totalled", "_merge", "_describe", "describe", "_just_loaded"}
_READS_RELEASE = {"quirks", "variant"}
_SERVES = {"served_function", "served_metric"}
_WARNINGS = Imported("warnings", "", "warnings")


@dataclass(frozen=True)
class Piece:
    """In `code`, a `PLACEHOLDER` with an index into `targets` stands for each global name."""

    code: str
    line: int
    targets: list[Target]
    local_names: set[str]

    @functools.cached_property
    def needs(self) -> set[Target]:
        return self._named_in(self.code)

    @property
    def needs_at_once(self) -> set[Target]:
        """Those that must be defined above it."""
        tree = ast.parse(self.code)
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef):
                node.body = []
        names = (node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
        return self._named_in(" ".join(names))

    def _named_in(self, code: str) -> set[Target]:
        return {self.targets[int(index)] for index in PLACEHOLDER.findall(code)}


def extract(symbol: Symbol, release: releases.Release) -> Piece:
    with _in_force(release):
        return _Extraction(symbol).piece()


@contextlib.contextmanager
def _in_force(release: releases.Release) -> Iterator[None]:
    earlier = releases.installed()
    releases.select(release)
    try:
        yield
    finally:
        releases.select(earlier)


class _Extraction:
    def __init__(self, symbol: Symbol) -> None:
        self._symbol = symbol
        self._source, self._scopes = analysed(symbol.module)
        self._edits = Edits(self._source, keeps_comments=False)
        self._targets: list[Target] = [symbol]

    def piece(self) -> Piece:
        source, scopes, name = self._source, self._scopes, self._symbol.name
        binding = scopes.exported(name)[-1]
        first = _top(source, binding.node)
        reads = _reads_by_statement(self._symbol.module)
        statements = [first, *(later for later in reads if _configures(later, name))]
        self._rename(binding.node)
        for read in (read for statement in statements for read in reads.get(statement, ())):
            target, step = resolve_read(self._symbol.module, read)
            self._rewrite(target, read.nodes[step], ".".join(read.names[: step + 1]))
        bound = [found for found in scopes.bindings if not found.is_global]
        bound = [found for found in bound if _top(source, found.node) is first]
        members = (found for found in bound if isinstance(found.scope, ClassScope))
        self._edits.remove(*(found.statement for found in members if found.name in _MEMBERS))
        for node in source.find(cst.Attribute) if "._just_loaded" in source.text else ():
            if node.attr.value in _MEMBERS and isinstance(source.parents[node], cst.AssignTarget):
                self._edits.remove(source.statement_of(node))
        body = [self._edits.apply(statement).visit(Folding()) for statement in statements]
        comments = [line for line in body[0].leading_lines if line.comment]
        body[0] = body[0].with_changes(leading_lines=comments)
        local_names = {found.name for found in bound if not isinstance(found.node, cst.FunctionDef)}
        return Piece(cst.Module(body).code, source.start(first)[0], self._targets, local_names)

    def _placeholder(self, target: Target) -> str:
        if target not in self._targets:
            self._targets.append(target)
        return f"_global_{self._targets.index(target)}_"

    def _rename(self, node: Any) -> None:
        """Of `A = B = value` and `A, B = first, second`, only this name's part stays."""
        own, statement = self._placeholder(self._symbol), self._source.statement_of(node)
        self._edits.replace(getattr(node, "name", node), own)
        if isinstance(element := self._source.parents[node], cst.Element):
            index = self._source.parents[element].elements.index(element)
            self._edits.change(statement.value, lambda values: values.elements[index].value)
        if isinstance(statement, cst.Assign):
            targets = [cst.AssignTarget(cst.Name(own))]
            self._edits.change(statement, lambda new: new.with_changes(targets=targets))

    def _rewrite(self, target: Target, node: Any, written: str) -> None:
        edits, parent = self._edits, self._source.parents[node]
        call = parent if isinstance(parent, cst.Call) and parent.func is node else None
        if isinstance(target, Imported):
            if isinstance(parent, cst.Comparison) and target.module == "albumentations":
                edits.replace(parent, "True")  # it is installed
            else:
                edits.replace_name(node, written, self._placeholder(target))
        elif target.name in _BOOKKEEPING or is_registry_mixin(target.value):
            edits.remove(self._source.enclosing(node, cst.Decorator, cst.Arg, cst.Expr))
        elif inspect.isclass(target.value) and issubclass(target.value, BridgeError):
            condition = getattr(self._source.enclosing(node, cst.If), "test", node)
            is_of_type = re.fullmatch(r"not isinstance\([^()]*\)", self._source.code(condition))
            error = messages.builtin_error(target.value)
            edits.replace(node, "TypeError" if is_of_type else error)
            if call:
                edits.change(call, messages.with_one_message)
        elif call and target.name == "suggest":
            edits.change(call, messages.as_choices)
        elif call and target.name == "notify":
            self._warn(call)
        elif call and (module := _module_required(target, call)):
            self._import(call, module)
        elif call and target.name in _SERVES:
            found = target.value(
                *(ast.literal_eval(self._source.code(arg.value)) for arg in call.args)
            )
            edits.replace(call, self._placeholder(resolve(found.__module__, found.__name__)))
        elif call and target.name in _READS_RELEASE:
            self._write_out(self._source.parents[call], target.value())
        elif isinstance(parent, cst.Attribute) and (
            target.path == "bridge.utils.settings.SETTINGS"
            or parent.attr.value == "is_apart_from_ranks"
        ):
            self._write_out(parent, target.value)
        else:
            edits.replace_name(node, written, self._placeholder(target))

    def _write_out(self, attribute: cst.Attribute, owner: Any) -> None:
        self._edits.replace(attribute, repr(getattr(owner, attribute.attr.value)))

    def _warn(self, call: cst.Call) -> None:
        if messages.tells_of_a_fix(self._source.code(call)):
            self._edits.remove(self._source.statement_of(call))
            return
        self._edits.replace(call.func, f"{self._placeholder(_WARNINGS)}.warn")
        self._edits.change(call, messages.with_stack_level)

    def _import(self, call: cst.Call, module: str) -> None:
        """An optional library is still imported only where it is needed."""
        source, edits = self._source, self._edits
        statement, parent = source.statement_of(call), source.parents[call]
        if isinstance(parent, cst.Expr):
            edits.remove(statement)
        elif isinstance(parent, cst.Assign) and isinstance(
            name := parent.targets[0].target, cst.Name
        ):
            is_plain = name.value == module or "." not in module
            plain = f"import {module}" + f" as {name.value}" * (name.value != module)
            edits.insert(statement, plain if is_plain else import_as(module, name.value))
            edits.remove(statement)
        else:
            edits.replace(call, module)
            while isinstance(source.parents[statement], cst.If):  # nothing fits before an `elif`
                statement = source.parents[statement]
            edits.insert(statement, f"import {module}")


def _top(source: Source, node: cst.CSTNode) -> Any:
    return [node, *source.ancestors(node)][-2]


@functools.cache
def _reads_by_statement(module: str) -> dict[cst.CSTNode, list[Read]]:
    """The global names that each top-level statement reads."""
    source, scopes = analysed(module)
    found: dict[cst.CSTNode, list[Read]] = {statement: [] for statement in source.module.body}
    for read in scopes.reads:
        if any(binding.is_global for binding in scopes.reaching(read.names[0], read.nodes[0])):
            found[_top(source, read.nodes[0])].append(read)
    return found


def _configures(line: cst.CSTNode, name: str) -> bool:
    """As a top-level `Loader.add_constructor(...)` does, which belongs to `Loader`'s definition."""
    match line.body[0] if isinstance(line, cst.SimpleStatementLine) else None:
        case (
            cst.Expr(value=cst.Call(func=member))
            | cst.Assign(targets=[cst.AssignTarget(target=member)])
        ):
            return isinstance(member, cst.Attribute) and getattr(member.value, "value", "") == name
    return False


def _module_required(function: Symbol, call: cst.Call) -> str | None:
    """The library behind `require("library")`, or behind a function that only returns that."""
    if function.path == "bridge.base.extras.require":
        return str(cst.ensure_type(call.args[0].value, cst.SimpleString).evaluated_value)
    code = (
        inspect.getsource(function.value)
        if inspect.isfunction(function.value) and not call.args
        else ""
    )
    found = re.fullmatch(r'def \w+\(\) -> Any:\s+return require\("([\w.]+)"[^()]*\)\s+', code)
    return found[1] if found else None
