"""How each generation spells the parts of a run, and what a method does with them."""

import ast
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import libcst as cst

from bridge.descriptions.state import StateLayout
from bridge.migration.generating.rewritten import ANY_ENDING, UnfitError
from bridge.migration.idioms import syntax

_SHARED = {"model": "model", "criterion": "criterion", "device": "device"}
_SPELLINGS = {
    "metric_manager": {
        "input": "batch",
        "output": "output",
        "batch_metrics": "batch_metrics",
        "need_backward": "is_train_loader",
        "loader_name": "loader_name",
        "stage_epoch_log": "epoch",
    },
    "flat_metrics": {
        **dict.fromkeys(("input", "batch_in"), "batch"),
        **dict.fromkeys(("output", "batch_out"), "output"),
        **dict.fromkeys(("is_train_loader", "need_backward_pass"), "is_train_loader"),
        **dict.fromkeys(("loader_name", "loader_key"), "loader_name"),
        **{name: name for name in ("batch_metrics", "loader_metrics", "epoch")},
    },
    "shared_batch": {
        **{name: name for name in ("batch", "batch_metrics", "loader_metrics", "is_train_loader")},
        **dict.fromkeys(("epoch_step", "stage_epoch_step"), "epoch"),
        "loader_key": "loader_name",
        "engine.device": "device",
    },
}


def spellings(layout: StateLayout, root: str, parts: Collection[str]) -> dict[str, str]:
    """From each expression for one of these parts to the part's name."""
    paths = _SHARED | _SPELLINGS[layout.style]
    paths |= {"batch_size": "batch_size"} if layout.counts_real_samples else {}
    found: dict[str, str] = {}
    for owner in (root, f"{root}.state"):
        found |= {f"{owner}.{path}": part for path, part in paths.items()}
        if layout.style == "metric_manager":
            found[f"{owner}.metrics.epoch_values[{owner}.loader_name]"] = "loader_metrics"
    return {text: part for text, part in found.items() if part in parts}


def state_of(function: Any) -> str:
    """The name of an event's argument."""
    arguments = syntax.tree_of(function).args
    if len(arguments.args) != 2 or arguments.vararg or arguments.kwarg or arguments.kwonlyargs:
        raise UnfitError(f"`{function.name.value}` has an unusual signature")
    return str(arguments.args[1].arg)


def with_plain_metrics(function: Any, root: str) -> Any:
    """19.x's `add_batch_value` as a change to a dict, as the later generations have it."""

    def change(old: Any, new: Any) -> Any:
        call = new.value
        adders = (f"{root}.metrics.add_batch_value", f"{root}.state.metrics.add_batch_value")
        if not isinstance(call, cst.Call) or syntax.text_of(call.func) not in adders:
            return None
        names = ("name", "value", "metrics_dict")
        given = {
            one.star or (one.keyword.value if one.keyword else name): one.value
            for name, one in zip(names, call.args, strict=False)
        }
        metrics = cst.parse_expression(f"{root}.batch_metrics")
        if given.keys() == {"name", "value"}:
            target = cst.Subscript(metrics, [cst.SubscriptElement(cst.Index(given["name"]))])
            return cst.Assign([cst.AssignTarget(target)], given["value"])
        if given.keys() == {"metrics_dict"}:
            update = cst.Attribute(metrics, cst.Name("update"))
            return cst.Expr(cst.Call(update, [cst.Arg(given["metrics_dict"])]))
        return None

    return syntax.replaced(function, cst.Expr, change)


def parts_used(function: Any, spelled: Mapping[str, str], stored: Collection[str] = ()) -> set[str]:
    """Only those of `stored` may be assigned."""
    used = set()
    for node in ast.walk(syntax.tree_of(function)):
        is_path = isinstance(node, ast.Attribute | ast.Subscript)
        if is_path and (part := spelled.get(ast.unparse(node))):
            if not (isinstance(node.ctx, ast.Load) or part in stored):  # type: ignore[attr-defined]
                raise UnfitError(f"it sets `{ast.unparse(node)}`")
            used.add(part)
    return used


def parameter_for(part: str, function: Any) -> str:
    """The part's name, unless the function has a use of its own for that."""
    taken = syntax.names_in(syntax.tree_of(function))
    names = (part, f"{part}s" * (part == "output"), f"given_{part}")
    if (name := next((name for name in names if name and name not in taken), None)) is None:
        raise UnfitError(f"it has a variable `given_{part}`")
    return name


def check_is_gone(function: Any, root: str) -> None:
    """After the rewrite, nothing may be left of the runner."""
    tree = ast.Module(syntax.tree_of(function).body, [])
    for node in syntax.attributes_of(tree, root):
        raise UnfitError(f"`{function.name.value}` uses `{root}.{node.attr}`")
    if root in syntax.names_in(tree):
        raise UnfitError(f"`{function.name.value}` hands `{root}` on")


def metric_names(
    function: Any, holder: str, instance: Any, passed_to: Collection[str] = ()
) -> tuple[list[str], list[str]]:
    """The keys that it writes to the dict of this name, and those that it reads.

    It may hand the dict to the methods in `passed_to`, which are read on their own.
    """
    tree = syntax.tree_of(function)
    parents, written, read = syntax.parents_in(tree), list[Any](), list[Any]()
    for node in ast.walk(tree):
        if not (isinstance(node, ast.Name) and node.id == holder):
            continue
        parent = parents[node]
        outer = parents[parent]
        if isinstance(parent, ast.Subscript) and not isinstance(parent.ctx, ast.Del):
            is_stored = isinstance(parent.ctx, ast.Store)
            written += [parent.slice] * is_stored
            read += [parent.slice] * (not is_stored or isinstance(outer, ast.AugAssign))
        elif isinstance(parent, ast.Assign) and parent.targets == [node]:
            written += _keys_of(parent.value, tree)
        elif getattr(parent, "attr", "") == "update" and isinstance(outer, ast.Call):
            written += [key for one in outer.args for key in _keys_of(one, tree)]
            written += [one.arg and ast.Constant(one.arg) for one in outer.keywords]
        elif not ast.unparse(parent).startswith(tuple(f"self.{name}(" for name in passed_to)):
            raise UnfitError("it uses its metrics as a whole")
    names = ([key_of(key, instance) for key in keys] for keys in (written, read))
    first, second = (list(dict.fromkeys(found)) for found in names)
    return first, second


def _keys_of(node: ast.AST, function: ast.AST) -> list[Any]:
    """Of a dict that is written out, here or in the only other mention of a variable."""
    if isinstance(node, ast.Name):
        parents = syntax.parents_in(function)
        others = [one for one in parents if getattr(one, "id", "") == node.id and one is not node]
        if len(others) == 1 and isinstance(parents[others[0]], ast.Assign):
            node = parents[others[0]].value
    return list(node.keys) if isinstance(node, ast.Dict) else [None]


def _text_parts(node: ast.JoinedStr, instance: Any) -> Iterator[str]:
    """An ending that is not known, such as the number of a class, is `ANY_ENDING`."""
    for index, part in enumerate(node.values):
        try:
            yield key_of(part, instance)
        except UnfitError:
            if not index:
                raise
            yield ANY_ENDING
            return


def key_of(node: Any, instance: Any) -> str:
    """The value of a text that is made of literals and of the object's attributes."""
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.Attribute(value=ast.Name(id="self"), attr=name) if isinstance(
            value := getattr(instance, name, None), str
        ):
            return value
        case ast.BinOp(op=ast.Add()):
            start = key_of(node.left, instance)
            return start if start.endswith(ANY_ENDING) else start + key_of(node.right, instance)
        case ast.JoinedStr():
            return "".join(_text_parts(node, instance))
        case ast.FormattedValue(conversion=-1, format_spec=None):
            return key_of(node.value, instance)
    raise UnfitError("it computes the name of a metric")
