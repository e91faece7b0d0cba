"""Writes the generated LightningModule into the user's class that was the runner."""

import ast
import textwrap
from typing import Any

import libcst as cst

from bridge.migration.code.tidying import formatted
from bridge.migration.generating.rewritten import OWN_BODY, UnfitError
from bridge.migration.idioms import syntax
from bridge.migration.idioms.steps import StepRewrite


def merge(rewrite: StepRewrite, source: str, package: str) -> tuple[list[Any], list[str]]:
    """Given the generated module: its classes, the first now the user's, and their imports."""
    module, name = cst.parse_module(formatted(source)), rewrite.node.name.value
    first, *others = [node for node in module.body if isinstance(node, cst.ClassDef)]
    generated = {method.name.value: method for method in syntax.split_docstring(first)[1]}
    if first.name.value != name or "step" not in generated:
        raise UnfitError("its stages need steps that differ")
    imports = [
        ast.unparse(node)
        for node in ast.parse(source).body
        if isinstance(node, ast.Import | ast.ImportFrom)
    ]
    if rewrite.handler is not None:
        generated["step"] = _with_handler(generated["step"], rewrite.handler)
        if "clip_gradients" in syntax.names_in(syntax.tree_of(rewrite.handler)):
            imports.append(f"from {package}.optimization import clip_gradients")
    members = syntax.split_docstring(rewrite.node)[1]
    own = {one.name.value: one for one in members if isinstance(one, cst.FunctionDef)}
    if "forward" in own:
        del generated["forward"]
    if "__init__" in own and "__init__" in generated:
        generated["__init__"] = _constructor(generated["__init__"], own.pop("__init__"))
    elif "__init__" in own:
        raise UnfitError("it has a constructor, and its stages differ")
    classes = ast.Module([syntax.tree_of(one) for one in (first, *others)], [])
    defined = {one.name for one in ast.walk(classes) if isinstance(one, ast.FunctionDef)}
    theirs = {*own, *syntax.stored_on_self(syntax.tree_of(rewrite.node))}
    theirs |= syntax.stored_on_self(syntax.tree_of(rewrite.handler or rewrite.node))
    for clash in sorted(theirs & (defined | syntax.stored_on_self(classes)) - {"forward"}):
        raise UnfitError(f"the module needs a `{clash}` of its own")
    constants = [
        one
        for one in members
        if not isinstance(one, cst.FunctionDef)
        if syntax.text_of(one) != "pass"
    ]
    methods = [*generated.values(), *own.values()]
    blank = cst.EmptyLine(indent=False)
    is_below = bool(constants or rewrite.node.get_docstring() is not None)
    methods = [
        one.with_changes(
            leading_lines=[blank] * bool(index or is_below)
            + [line for line in one.leading_lines if line.comment]
        )
        for index, one in enumerate(methods)
    ]
    return [syntax.with_body(rewrite.node, [*constants, *methods]), *others], imports


def _with_handler(step: Any, handler: Any) -> Any:
    body, (docstring, own) = syntax.split_docstring(step)[1], syntax.split_docstring(handler)
    place = [syntax.text_of(one) for one in body].index(OWN_BODY)
    before, after, theirs = (
        ast.Module([syntax.tree_of(one) for one in part], [])
        for part in (body[:place], body[place + 1 :], own)
    )
    shared = {"self", "batch", "output", "batch_metrics"}
    set_by_them, set_before, set_after = (
        _variables(tree) - shared for tree in (theirs, before, after)
    )
    their_globals = syntax.names_in(theirs, ast.Load) - set_by_them - {"batch_size"}
    our_reads = syntax.names_in(before, ast.Load) | (syntax.names_in(after, ast.Load) - set_after)
    clashes = their_globals & (set_before | set_after) | set_by_them & our_reads
    for name in sorted(clashes):
        raise UnfitError(f"`step` needs a `{name}` of its own")
    body = [*docstring, *body[:place], *own, *body[place + 1 :]]
    above = [*step.leading_lines, *(line for line in handler.leading_lines if line.comment)]
    return syntax.with_body(step, body).with_changes(leading_lines=above)


def _variables(tree: ast.AST) -> set[str]:
    """Those of a comprehension are its own."""
    loops = (node.target for node in ast.walk(tree) if isinstance(node, ast.comprehension))
    inner = {node for target in loops for node in ast.walk(target)}
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in inner)
    return {node.id for node in names if isinstance(node.ctx, ast.Store)}


def _constructor(generated: Any, own: Any) -> Any:
    """The user's parameters come first. They may be any object, so they are not saved."""
    theirs, ours = (syntax.tree_of(one) for one in (own, generated))
    names = [one.arg for one in (*theirs.args.args[1:], *theirs.args.kwonlyargs)]
    for name in sorted(syntax.names_in(theirs) & syntax.names_in(ours) - {"self", "torch", "nn"}):
        raise UnfitError(f"the module's constructor needs a `{name}` of its own")
    arguments, added = theirs.args, ours.args.args[1:]
    if names:
        arguments.kwonlyargs += added
        arguments.kw_defaults += [None] * len(added)
        saving = ours.body[1].value
        ignored = [*(ast.literal_eval(saving.keywords[0].value) if saving.keywords else ()), *names]
        saving.keywords = [ast.keyword("ignore", ast.parse(repr(ignored), mode="eval").body)]
        ours.args = arguments
    in_class = textwrap.indent(ast.unparse(ours), "    ")
    [holder] = syntax.statements(formatted(f"class Holder:\n{in_class}"))
    opening, saving, *rest = (constructor := holder.body.body[0]).body.body
    body = [one for one in syntax.split_docstring(own)[1] if syntax.text_of(one) != "pass"]
    own = own.with_changes(
        params=constructor.params, whitespace_before_params=constructor.whitespace_before_params
    )
    return syntax.with_body(own, [opening, saving, *body, *rest])
