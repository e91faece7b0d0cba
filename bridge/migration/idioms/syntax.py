"""Questions about LibCST's nodes, which Python's own tree answers, and small changes to them."""

import ast
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import libcst as cst
from libcst import matchers

from bridge.migration.code.commas import comments_in
from bridge.migration.code.source import parse_quietly

_EMPTY = cst.Module([])


def tree_of(node: cst.CSTNode) -> Any:
    """Of a statement or an expression."""
    code = _EMPTY.code_for_node(node)
    if isinstance(node, cst.BaseExpression):
        return parse_quietly(f"({code}\n)").body[0].value  # type: ignore[attr-defined]
    return parse_quietly(code).body[0]


def text_of(node: cst.CSTNode) -> str:
    """Its code in one spelling: with single quotes, and without comments."""
    return ast.unparse(tree_of(node))


def parents_in(tree: ast.AST) -> dict[ast.AST, Any]:
    return {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}


def names_in(tree: ast.AST, context: Any = ast.expr_context) -> set[str]:
    """Its variables. Parameters, imports and definitions count as stored."""
    nodes = list(ast.walk(tree))
    names = {one.id for one in nodes if isinstance(one, ast.Name) and isinstance(one.ctx, context)}
    if context is ast.Load:
        return names
    binding = (one for one in nodes[1:] if not isinstance(one, ast.keyword))
    fields = ("arg", "asname", "name")
    return names | {name for one in binding for key in fields if (name := getattr(one, key, None))}


def attributes_of(tree: ast.AST, owner: str = "self") -> list[ast.Attribute]:
    found = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    return [node for node in found if isinstance(node.value, ast.Name) and node.value.id == owner]


def stored_on_self(tree: ast.AST) -> set[str]:
    return {node.attr for node in attributes_of(tree) if not isinstance(node.ctx, ast.Load)}


def parameters_of(function: cst.FunctionDef) -> list[str]:
    """Those after `self`."""
    return [parameter.name.value for parameter in function.params.params[1:]]


def statements(*lines: str) -> list[Any]:
    return list(cst.parse_module("\n".join([*lines, ""])).body) if lines else []


def split_docstring(node: Any) -> tuple[list[Any], list[Any]]:
    """The docstring of a class or a function, if it has one, and its other statements."""
    body = list(node.body.body)
    if isinstance(node.body, cst.SimpleStatementSuite):
        body = [cst.SimpleStatementLine([one]) for one in body]
    count = int(node.get_docstring() is not None)
    return body[:count], body[count:]


def with_body(node: Any, body: Iterable[Any]) -> Any:
    """It keeps its docstring."""
    block = node.body if isinstance(node.body, cst.IndentedBlock) else cst.IndentedBlock([])
    whole = [*split_docstring(node)[0], *body] or statements("pass")
    return node.with_changes(body=block.with_changes(body=whole))


def with_signature(function: cst.FunctionDef, name: str, parameters: Sequence[str]) -> Any:
    [model] = statements(f"def {name}({', '.join(['self', *parameters])}): ...")
    return function.with_changes(name=model.name, params=model.params, returns=None)


def comment_lines(*nodes: cst.CSTNode) -> list[cst.EmptyLine]:
    return [cst.EmptyLine(comment=comment) for comment in comments_in(*nodes)]


def replaced(node: Any, kinds: Any, change: Callable[[Any, Any], Any]) -> Any:
    """`change` gets each node of these kinds, before and after the changes inside it."""

    class Changing(cst.CSTTransformer):
        def on_leave(self, original_node: Any, updated_node: Any) -> Any:
            if not isinstance(original_node, kinds):
                return updated_node
            return change(original_node, updated_node) or updated_node

    return node.visit(Changing())


def substituted(node: Any, codes: Mapping[str, str]) -> Any:
    """With other expressions for the attributes and items that are spelled as these keys."""

    def change(old: Any, new: Any) -> Any:
        if (code := codes.get(text_of(old))) is None:
            return None
        if old in quotes:
            code = re.sub("['\"]", "'" if quotes[old] == '"' else '"', code)
        value = cst.parse_expression(code)
        if old in standing_alone:
            return value.with_changes(lpar=new.lpar, rpar=new.rpar)
        return value.with_changes(lpar=new.lpar or value.lpar, rpar=new.rpar or value.rpar)

    # Before Python 3.12, the quotes inside an f-string must differ from its own.
    quotes = {
        inner: text.end[0]  # type: ignore[attr-defined]
        for text in matchers.findall(node, matchers.FormattedString())
        for inner in matchers.findall(text, matchers.Attribute() | matchers.Subscript())
    }
    holders = (
        matchers.Arg()
        | matchers.Element()
        | matchers.Assign()
        | matchers.FormattedStringExpression()
    )
    standing_alone = {
        getattr(one, "value", None) or one.expression  # type: ignore[attr-defined]
        for one in matchers.findall(node, holders)
    }
    return replaced(node, cst.Attribute | cst.Subscript, change)


def without_idle_assignments(function: Any) -> Any:
    """`logits = runner.output["logits"]` has become `logits = logits`."""

    def is_idle(line: Any) -> bool:
        tree = tree_of(line)
        if not isinstance(tree, ast.Assign) or comments_in(line):
            return False
        names = tree.value.elts if isinstance(tree.value, ast.Tuple) else [tree.value]
        is_same = [ast.unparse(one) for one in tree.targets] == [ast.unparse(tree.value)]
        return is_same and all(isinstance(name, ast.Name) for name in names)

    return with_body(function, (one for one in split_docstring(function)[1] if not is_idle(one)))
