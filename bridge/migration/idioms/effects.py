"""Whether code may run at another moment than it did, without a change to the training."""

import ast
import builtins
import inspect
import logging
import os
import re
from collections.abc import Collection, Iterator
from typing import Any

from bridge.migration.generating.rewritten import UnfitError
from bridge.migration.generating.values import is_plain
from bridge.migration.idioms import syntax
from bridge.migration.idioms.reading import OwnClass
from bridge.migration.observing.definitions import Definition, definitions_in, is_users

_DRAWS = re.compile(
    r"rand(n|int|perm|om|range)?(_like)?|.*seed.*|multinomial|bernoulli|\w*sample|shuffle|choice"
    r"|permutation|(normal|uniform)_?|dropout\w*|fit(_predict|_transform)?|train_test_split"
    r"|cross_val\w+"
)
_OF_GRADIENTS = {"backward", "grad", "zero_grad", "autograd", "step"}
_CHANGING = re.compile(
    r"append|extend|insert|add|update|pop\w*|clear|remove|discard|setdefault|sort|reverse|fill|put"
    r"|setattr|[a-z]\w*[a-z]_"
)
_REFLECTION = {"globals", "locals", "vars", "eval", "exec"}


def reachable(own: OwnClass) -> Iterator[tuple[Definition, list[tuple[str, Any]]]]:
    """Its methods and the user's functions that they may call, each with the globals it names."""
    members = [*vars(own.kind).values(), *(value for _, value in own.values())]
    found = [one for member in members for one in definitions_in(member)]
    for definition in found:  # grows meanwhile
        named = list(_globals_of(definition))
        seen = [one.function for one in found]
        others = (one for _, value in named for one in definitions_in(value))
        found += {one.function: one for one in others if one.function not in seen}.values()
        yield definition, named


def _globals_of(definition: Definition) -> Iterator[tuple[str, Any]]:
    function, tree = definition.function, definition.node
    known = vars(builtins) | function.__globals__ | inspect.getclosurevars(function).nonlocals  # type: ignore[operator]
    body = ast.Module(tree.body, []) if isinstance(tree, ast.FunctionDef) else tree.body
    for name in sorted(syntax.names_in(body, ast.Load) - syntax.names_in(tree, ast.Store)):
        if not _is_users_module(value := known.get(name, ...)):
            yield name, value
            continue
        for node in syntax.attributes_of(body, name):
            yield f"{name}.{node.attr}", getattr(value, node.attr, ...)


def _is_users_module(value: Any) -> bool:
    return inspect.ismodule(value) and is_users(type("Probe", (), {"__module__": value.__name__}))


def _is_inert(value: Any) -> bool:
    """Whether it surely is no part of a training, nor leads to one."""
    if inspect.ismodule(value):
        return not _is_users_module(value)
    if inspect.isclass(value):
        return not is_users(value)
    if inspect.isfunction(value):
        return not is_users(value) or any(definitions_in(value))
    is_routine = inspect.isbuiltin(value) or (type(value).__module__ == "numpy" and callable(value))
    return is_routine or is_plain(value) or isinstance(value, os.PathLike | logging.Logger)


def check_keeps_to_itself(own: OwnClass, may_change: Collection[str]) -> None:
    """It reaches no part of the training, draws no random numbers, and changes only its own."""
    for name, value in own.values():
        if name not in may_change and not _is_inert(value):
            raise UnfitError(f"it holds a `{type(value).__name__}`")
    for name in sorted(own.own.usage.names):
        if _DRAWS.fullmatch(name):
            raise UnfitError(f"it may draw random numbers, with `{name}`")
    for definition, named in reachable(own):
        for name, value in named:
            if value is not own.kind and (name in _REFLECTION or not _is_inert(value)):
                raise UnfitError(f"it uses the global `{name}`")
        tree = definition.node
        if any(isinstance(node, ast.Global | ast.Nonlocal | ast.Import) for node in ast.walk(tree)):
            raise UnfitError(f"`{definition.name}` has a `global` or an import")
        shared = {name.partition(".")[0] for name, value in named if not inspect.ismodule(value)}
        for root in sorted(changed_in(tree)) if definition.name != "__init__" else ():
            is_attribute = root.startswith("self.") and root[5:] not in may_change
            if is_attribute or root in shared:
                raise UnfitError(f"it changes `{root}`")


def check_leaves_gradients(own: OwnClass, but_in: Collection[str] = ()) -> None:
    for definition, _ in reachable(own):
        used = {node.attr for node in ast.walk(definition.node) if isinstance(node, ast.Attribute)}
        is_exempt = definition.function.__qualname__ in (f"{own.own.name}.{one}" for one in but_in)
        for name in sorted(used & _OF_GRADIENTS) if not is_exempt else ():
            raise UnfitError(f"`{definition.name}` uses `{name}`")


def check_leaves_tensors(own: OwnClass) -> None:
    """For code that now runs before the backward pass, or without gradients."""
    for definition, _ in reachable(own):
        for node in ast.walk(definition.node):
            target = getattr(node, "target", None) if isinstance(node, ast.AugAssign) else None
            if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
                target = None if re.search("metrics", ast.unparse(node.value)) else node
            is_in_place = isinstance(node, ast.keyword) and node.arg in ("out", "inplace")
            is_in_place |= bool(
                re.fullmatch(r"[a-z]\w*[a-z]_|sort|fill", getattr(node, "attr", ""))
            )
            if is_in_place or (target and not _root_of(target).startswith("self.")):
                raise UnfitError("it may change a tensor in place, which the backward pass needs")


def changed_in(tree: ast.AST) -> set[str]:
    """The variables and the attributes of `self` that it may change in place, or set."""
    roots = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            roots.add(_root_of(node))
        elif isinstance(node, ast.Attribute) and _CHANGING.fullmatch(node.attr):
            roots.add(_root_of(node.value))
    aliases = [
        (target.id, _root_of(node.value))
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign) and not any(map(_is_call, ast.walk(node.value)))
        for target in node.targets
        if isinstance(target, ast.Name)
    ]
    for _ in aliases:  # one may be the alias of another
        roots |= {root for name, root in aliases if name in roots and root}
    return roots


def _is_call(node: ast.AST) -> bool:
    return isinstance(node, ast.Call)


def _root_of(node: Any) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "self":
            return f"self.{node.attr}"
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", "")


def made_by(own: OwnClass) -> set[str]:
    """The attributes that hold nothing of the caller's: the constructor gives them literals."""
    constructor, given = own.methods.get("__init__"), set[str]()
    for node in ast.walk(syntax.tree_of(constructor)) if constructor else ():
        value = getattr(node, "value", None) if isinstance(node, ast.stmt) else None
        if value and syntax.names_in(value) - {"float", "list", "dict", "np", "math"}:
            given |= syntax.stored_on_self(node)
    return own.own.usage.set_on_self.keys() - given
