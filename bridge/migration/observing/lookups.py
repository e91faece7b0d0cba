"""What code asks of `runner.callbacks`, read from the expression around it."""

import ast
from dataclasses import dataclass
from typing import Any, Literal

_OF_NAMES = ("list", "tuple", "set", "sorted", "len")


@dataclass(frozen=True)
class Lookup:
    by: Literal["key", "position", "class", "names", "unknown"]
    value: Any = None


def lookup_of(callbacks: ast.AST, tree: ast.AST) -> Lookup:
    """`callbacks` is the node of that dict in `tree`."""
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    match parent := parents[callbacks]:
        case ast.Subscript(slice=ast.Constant(key), ctx=ast.Load()):
            return Lookup("key", key)
        case ast.Call(func=ast.Name(name), args=[_], keywords=[]) if name in _OF_NAMES:
            return Lookup("names")
        case ast.Attribute(attr="keys") | ast.Compare(ops=[ast.In() | ast.NotIn()]):
            return Lookup("names")
        case ast.Attribute(attr="get" | "values"):
            return _lookup_by_call(parents[parent], parents)
    return Lookup("unknown")


def _lookup_by_call(call: ast.AST, parents: dict[ast.AST, ast.AST]) -> Lookup:
    match call, parents[call], parents.get(parents[call]):
        case ast.Call(args=[ast.Constant(key), *_]), _, _:
            return Lookup("key", key)
        case ast.Call(args=[]), ast.Call(func=ast.Name("list")), ast.Subscript(slice=index) if (
            ast.unparse(index).removeprefix("-").isdecimal()
        ):
            return Lookup("position", int(ast.unparse(index)))
        case _, ast.comprehension(target=ast.Name(name), ifs=[test, *_]), _:
            return _lookup_by_class(name, test)
        case _, ast.For(target=ast.Name(name), body=[ast.If(test=test, orelse=[])]), _:
            return _lookup_by_class(name, test)
    return Lookup("unknown")


def _lookup_by_class(variable: str, test: ast.expr) -> Lookup:
    match test:
        case ast.Call(func=ast.Name("isinstance"), args=[ast.Name(name), kind]) if name == variable:
            return Lookup("class", ast.unparse(kind).rpartition(".")[2])
    return Lookup("unknown")
