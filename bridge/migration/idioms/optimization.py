"""The backward pass and the steps of a `handle_batch`: left to Lightning, or else made by hand."""

import ast
import re
from typing import Any

import libcst as cst
import torch

from bridge.descriptions.optimization import Clip, Optimization
from bridge.migration.generating.form import CLIP_LIMITS
from bridge.migration.generating.rewritten import UnfitError
from bridge.migration.idioms import syntax
from bridge.migration.idioms.reading import OwnClass
from bridge.migration.observing.recipe import by_key

_SELF = r"self(?:\.state)?"
_TRAINS = re.compile(rf"{_SELF}\.(is_train_loader|need_backward_pass)")
_BACKWARD = re.compile(r"(\w+)\.backward\(\)|self\.engine\.backward\((\w+)\)")
_CLIP = re.compile(
    r"(?:(?:torch\.)?nn\.utils\.|self\.engine\.)(clip_grad_(?:norm|value)_)"
    r"\(self\.model\.parameters\(\), (?:max_norm=|clip_value=)?([\d.]+)\)"
)
_STEP = re.compile(rf"{_SELF}\.optimizer\.step\(\)")
_CLEAR = re.compile(rf"{_SELF}\.optimizer\.zero_grad\(\)")
_PART = re.compile(rf"{_SELF}\.(optimizer|scheduler)(?:\[('\w+')\])?\.(step|zero_grad)")


def usual_block(own: OwnClass, body: list[Any]) -> tuple[int, Optimization] | None:
    """The place of `if self.is_train_loader:` with one backward pass and step, and its work."""
    trees = [syntax.tree_of(one) for one in body]
    places = [index for index, tree in enumerate(trees) if _touches_gradients(tree)]
    if len(places) != 1 or not isinstance(block := trees[places[0]], ast.If):
        return None
    if block.orelse or not _TRAINS.fullmatch(ast.unparse(block.test)):
        return None
    lines = [ast.unparse(one) for one in block.body]
    if not (_CLEAR.fullmatch(lines[0]) or _CLEAR.fullmatch(lines[-1])):
        return None
    lines = lines[1:] if _CLEAR.fullmatch(lines[0]) else lines[:-1]
    if len(lines) not in (2, 3) or not _STEP.fullmatch(lines[-1]):
        return None
    backward, clipping = _BACKWARD.fullmatch(lines[0]), _CLIP.fullmatch(lines[1])
    if not backward or (len(lines) == 3 and not (clipping and float(clipping[2]))):
        return None
    name = _logged_as(backward[1] or backward[2], trees[: places[0]], trees[places[0] + 1 :])
    optimizers = (use.recipe.optimizer for use in own.uses)
    if name is None or not all(isinstance(one, torch.optim.Optimizer) for one in optimizers):
        return None
    clip = None
    if clipping:
        function, limit = getattr(torch.nn.utils, clipping[1]), float(clipping[2])
        clip = Clip(function=function, arguments={CLIP_LIMITS[clipping[1]]: limit}, covers="model")
    return places[0], Optimization(loss=name, clip=clip, clears="optimizer")


def _touches_gradients(tree: ast.AST) -> bool:
    words = r"backward|\bgrad\b|zero_grad|autograd|clip_grad|optimizer|scheduler|\.step\b"
    return bool(re.search(words, ast.unparse(tree).replace("need_backward", "")))


def _logged_as(loss: str, before: list[Any], after: list[Any]) -> str | None:
    """The batch metric that is this very variable, if nothing but logging follows the step."""
    name = None
    for statement in (*before, *after):
        text = ast.unparse(statement)
        logged = _logging(statement)
        if statement in after and logged is None:
            return None
        if loss in syntax.names_in(statement, ast.Store):
            name = None
        elif logged is None:
            name = None if "batch_metrics" in text else name
        else:
            is_kept = name not in logged and not re.match(rf"{_SELF}\.batch_metrics = ", text)
            own = (key for key, value in logged.items() if value == loss)
            name = name if name and is_kept else next(own, None)
        if statement in after and not all(
            re.fullmatch(r"\w+(\.(item|detach)\(\))?", value) for value in (logged or {}).values()
        ):
            return None
    return name


def _logging(statement: Any) -> dict[str, str] | None:
    """The expressions by name, if all that the statement does is to set batch metrics."""
    holder = re.compile(rf"{_SELF}\.batch_metrics")
    match statement:
        case ast.Assign([ast.Subscript(owner, ast.Constant(str(key)))], value):
            entries: Any = ast.Dict([ast.Constant(key)], [value])
        case ast.Assign([owner], ast.Dict() as entries) | ast.Expr(
            ast.Call(ast.Attribute(owner, "update"), [ast.Dict() as entries], [])
        ):
            pass
        case _:
            return None
    keys = [getattr(key, "value", None) for key in entries.keys]
    if not (holder.fullmatch(ast.unparse(owner)) and all(isinstance(key, str) for key in keys)):
        return None
    return dict(zip(map(str, keys), map(ast.unparse, entries.values), strict=True))


def by_hand(own: OwnClass, function: Any) -> Any:
    """With Lightning's calls for manual optimisation."""
    tree, codes = syntax.tree_of(function), {}
    parents = syntax.parents_in(tree)
    only_trains = all(all(use.recipe.plan.loaders.values()) for use in own.uses)
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and (found := _PART.fullmatch(ast.unparse(node))):
            if not (only_trains or _is_guarded(node, parents)):
                raise UnfitError(f"it uses its {found[1]} in every loader")
            codes[found[0]] = f"{_member(own, found[1], found[2])}.{found[3]}"
        elif isinstance(node, ast.Attribute) and node.attr in ("grad", "step"):
            raise UnfitError(f"it uses `{ast.unparse(node)}`")
    return syntax.replaced(syntax.substituted(function, codes), cst.Call, _lightnings_call)


def _is_guarded(node: ast.AST, parents: dict[ast.AST, Any]) -> bool:
    while node in parents:
        node, child = parents[node], node
        if (
            isinstance(node, ast.If)
            and child in node.body
            and _TRAINS.fullmatch(ast.unparse(node.test))
        ):
            return True
    return False


def _member(own: OwnClass, part: str, key: str | None) -> str:
    """Lightning hands out one alone, and several in a list."""
    layouts = {tuple(by_key(getattr(use.recipe, part))) for use in own.uses}
    keys, name = layouts.pop(), key and ast.literal_eval(key)
    if not all(use.recipe.trains for use in own.uses):
        raise UnfitError(f"it steps its {part} itself, and also serves an evaluation")
    if layouts or name not in keys:
        raise UnfitError(f"its {part} is not the same kind in each stage")
    every = "self.optimizers()" if part == "optimizer" else "self.lr_schedulers()"
    return every if len(keys) == 1 else f"{every}[{keys.index(name)}]"


def _lightnings_call(old: Any, new: Any) -> Any:
    name, backward = syntax.text_of(new.func), cst.parse_expression("self.manual_backward")
    if name == "self.engine.backward":
        return new.with_changes(func=backward)
    if name.endswith(".backward"):
        if name.endswith("autograd.backward"):
            raise UnfitError("it calls `autograd.backward`")
        loss = cst.Arg(new.func.value.with_changes(lpar=[], rpar=[]))
        return new.with_changes(func=backward, args=[loss, *new.args])
    if "clip_grad_" not in name:
        return None
    if len(new.args) != 2 or new.args[0].keyword or name.startswith("self."):
        raise UnfitError("it clips its gradients in an unusual way")
    given = [cst.parse_expression("self.trainer"), new.func, *(one.value for one in new.args)]
    return cst.Call(cst.Name("clip_gradients"), [cst.Arg(one) for one in given])
