"""A callback that works on each batch becomes a plain object, whose methods `step` calls."""

import ast
import re
from functools import partial
from typing import Any

import libcst as cst

from bridge.descriptions.decisions import Averaging
from bridge.migration.generating import Writer
from bridge.migration.generating.form import losses_of
from bridge.migration.generating.rewritten import ANY_ENDING, Rewritten, UnfitError
from bridge.migration.idioms import callbacks, effects, state, syntax
from bridge.migration.idioms.reading import OwnClass, Rewrite, Use
from bridge.migration.observing.recipe import Listener

EVENTS = ("on_loader_start", "on_batch_start", "on_batch_end")
_OF_LOADER = ("is_train_loader", "loader_name", "epoch")
_PARTS = ("batch", "output", "batch_metrics", "model", "criterion", "device", *_OF_LOADER)
_OF_LOSS = ("input_key", "output_key", "prefix", "criterion_key", "multiplier")
_COMPARED = "runner.output[self.output_key], runner.input[self.input_key]"


def rewrite(own: OwnClass) -> Rewrite:
    is_loss = "CriterionCallback" in own.base_name and own.layout.style != "shared_batch"
    methods = _with_inherited(own) if is_loss else callbacks.working_methods(own, None)
    own.check_overrides([*EVENTS, "_compute_loss", *own.methods.keys() - methods.keys()])
    effects.check_leaves_gradients(own)
    _check_modes(own)
    if "on_loader_start" in methods:
        _check_start_may_repeat(own, methods["on_loader_start"])
    roots = _roots(methods)
    methods |= {name: state.with_plain_metrics(methods[name], roots[name]) for name in roots}
    parts = _parts_of(own, methods, roots)
    names = {
        name: {part: state.parameter_for(part, methods[name]) for part in parts[name]}
        for name in roots
    }
    for name, root in roots.items():
        methods[name] = _localized(own, methods[name], root, names[name], parts)
    own.check_stands_alone(methods.values(), [*methods, *_OF_LOSS * is_loss])
    _check_moments(own, parts)

    node = own.rebuilt("KeyedLoss" if is_loss else None, methods.values())
    imports = [f"from {own.package}.collecting import KeyedLoss"] * is_loss
    result = Rewrite("A plain class that `step` calls", node, imports, private=EVENTS)
    for index, use in enumerate(own.uses):
        found = [
            state.metric_names(methods[name], names[name]["batch_metrics"], use.own.instance, roots)
            for name in roots
            if "batch_metrics" in names[name]
        ]
        written, read = ([*dict.fromkeys(n for one in found for n in one[i])] for i in (0, 1))
        _check_place(own, use, parts, written)
        loss = use.own.instance.prefix if is_loss else None
        result.descriptions[index] = _describe(own, parts, written, read, loss)
    return result


def _describe(
    own: OwnClass,
    parts: dict[str, list[str]],
    written: list[str],
    read: list[str],
    loss: str | None,
) -> Rewritten:
    """From 20.x on any batch metric may be trained on, and in 20.x the last to write one counts."""
    is_first = own.layout.style == "metric_manager"
    losses = [name for name in written if name == loss or not is_first]
    if any(name.endswith(ANY_ENDING) for name in (*losses, *read)):
        raise UnfitError("it computes the name of a metric")
    return Rewritten(
        kind=own.kind,
        write=partial(_write, parts, written, losses, [one for one in read if one not in written]),
        losses=tuple(losses),
        gives=() if own.layout.style == "flat_metrics" else tuple(written),
        suits_adapter=not (is_first and written),
    )


# What a loss callback inherited


def _with_inherited(own: OwnClass) -> dict[str, Any]:
    """Its methods, and those of Catalyst's that it ran, as if it had them itself."""
    layout, methods = own.layout, dict(own.methods)
    for use in own.uses:
        given = vars(use.own.instance)
        has_more = given.get("metrics_kwargs") or (layout.losses_have_keys and given["loss_key"])
        keys = (given.get("input_key"), given.get("output_key"))
        if has_more or not all(isinstance(key, str) and key != "__all__" for key in keys):
            raise UnfitError("its criterion gets more than one output and one target")
    if "__init__" in methods:
        call = own.constructor(None)[1]
        if call is None or len(call.args) > 4 or "loss_key" in ast.unparse(call):
            raise UnfitError("its constructor calls its base's in an unusual way")
        methods["__init__"] = syntax.replaced(methods["__init__"], cst.Call, _plain_super)
    is_first = layout.style == "metric_manager"
    if is_first and (layout.ignores_own_compute_loss or "on_batch_end" in methods):
        raise UnfitError("it keeps its loss in 19.x's own way")
    has_key = any(use.own.instance.criterion_key is not None for use in own.uses)
    criterion = "runner.criterion" + "[self.criterion_key]" * has_key
    if has_key and any(use.own.instance.criterion_key is None for use in own.uses):
        raise UnfitError("it takes its criterion by key in some stages alone")
    loss = f"{criterion}({_COMPARED})"
    inherited = {
        "_compute_loss": ("plain_loss", "runner, criterion", [f"return criterion({_COMPARED})"]),
        "on_batch_end": (
            "add_plain_loss",
            "runner",
            [
                f"loss = self._compute_loss(runner, {criterion})" if is_first else f"loss = {loss}",
                "runner.batch_metrics[self.prefix] = loss * self.multiplier",
            ],
        ),
    }
    for name, (other, parameters, body) in list(inherited.items())[not is_first :]:
        if name in methods:
            calling = re.compile(rf"super\([\w, ]*\)\.{name}")
            nodes = (ast.unparse(node) for node in ast.walk(syntax.tree_of(methods[name])))
            codes = {text: f"self.{other}" for text in nodes if calling.fullmatch(text)}
            if not codes or other in own.attributes:
                continue
            methods[name], name = syntax.substituted(methods[name], codes), other
        lines = [f"def {name}(self, {parameters}):", *(f"    {line}" for line in body)]
        [methods[name]] = syntax.statements(*lines)
    return methods


def _plain_super(old: Any, new: Any) -> Any:
    return new.with_changes(args=[]) if syntax.text_of(new.func) == "super" else None


# The runner's parts as arguments


def _calls_with(function: Any, root: str) -> list[str]:
    """The methods of its own that it gives the runner first."""
    calls = (node for node in ast.walk(syntax.tree_of(function)) if isinstance(node, ast.Call))
    texts = (ast.unparse(call) for call in calls)
    found = (re.match(rf"self\.(\w+)\({root}[,)]", text) for text in texts)
    return [match[1] for match in found if match]


def _roots(methods: dict[str, Any]) -> dict[str, str]:
    """What each method that gets the runner calls it."""
    roots = {name: state.state_of(methods[name]) for name in EVENTS if name in methods}
    for name in (queue := list(roots)):  # grows meanwhile
        for called in _calls_with(methods[name], roots[name]):
            if called not in methods or methods[called].decorators:
                raise UnfitError(f"it hands the runner to `{called}`")
            if called not in roots:
                roots[called] = next(iter(syntax.parameters_of(methods[called])), "runner")
                queue.append(called)
    return roots


def _parts_of(
    own: OwnClass, methods: dict[str, Any], roots: dict[str, str]
) -> dict[str, list[str]]:
    used = {
        name: state.parts_used(methods[name], state.spellings(own.layout, root, _PARTS))
        for name, root in roots.items()
    }
    for name in [*roots] * len(roots):
        used[name].update(*(used[called] for called in _calls_with(methods[name], roots[name])))
    return {name: [part for part in _PARTS if part in used[name]] for name in roots}


def _localized(
    own: OwnClass, function: Any, root: str, names: dict[str, str], parts: dict[str, list[str]]
) -> Any:
    def pass_parts(old: Any, new: Any) -> Any:
        if not (called := re.match(rf"self\.(\w+)\({root}[,)]", syntax.text_of(old))):
            return None
        if not (isinstance(new.func, cst.Attribute) and new.func.attr.value == called[1]):
            return None
        given = [cst.Arg(cst.Name(names[part])) for part in parts[called[1]]]
        return new.with_changes(args=[*given, *new.args[1:]])

    spelled = state.spellings(own.layout, root, names)
    function = syntax.substituted(function, {text: names[spelled[text]] for text in spelled})
    own.check_dicts(function, names)
    function = syntax.replaced(function, cst.Call, pass_parts)
    state.check_is_gone(function, root)
    taken = [cst.Param(cst.Name(name)) for name in ("self", *names.values())]
    parameters = function.params.with_changes(params=[*taken, *function.params.params[2:]])
    return function.with_changes(params=parameters)


# What must hold


def _check_modes(own: OwnClass) -> None:
    if {"train", "eval"} & own.own.usage.names:
        raise UnfitError("it changes a module's mode")


def _check_start_may_repeat(own: OwnClass, function: Any) -> None:
    """Before each batch, it must give what it gave before the loader."""
    tree, setters = syntax.tree_of(function), own.own.usage.set_on_self
    calls = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    read = {node.attr for node in syntax.attributes_of(tree) if isinstance(node.ctx, ast.Load)}
    stored = syntax.stored_on_self(tree)
    if not (
        all(isinstance(one, ast.Assign | ast.Expr) for one in tree.body)
        and not any(isinstance(one, ast.List | ast.Dict | ast.Set) for one in ast.walk(tree))
        and not any(isinstance(one, ast.comprehension) for one in ast.walk(tree))
        and all(getattr(call, "attr", "") == "startswith" for call in calls)
        and all(setters.get(name, set()) <= {"__init__"} for name in read)
        and all(setters[name] <= {"__init__", "on_loader_start"} for name in stored)
        and effects.changed_in(tree) == {f"self.{name}" for name in stored}
    ):
        raise UnfitError("it keeps a state for the length of a loader")


def _check_moments(own: OwnClass, parts: dict[str, list[str]]) -> None:
    starting = set(parts.get("on_batch_start", ()))
    is_stale = "batch" in starting and own.layout.batch_is_moved_late
    is_early = set(parts.get("on_loader_start", ())) - set(_OF_LOADER)
    if is_stale or is_early or starting & {"output", "batch_metrics"}:
        raise UnfitError("it uses a part of a batch before that is there")


def _check_place(own: OwnClass, use: Use, parts: dict[str, list[str]], written: list[str]) -> None:
    """Lightning's backward pass and step come after all of `step`."""
    if "on_batch_end" not in parts:
        return
    if use.comes_after(Averaging) and "batch_metrics" in parts["on_batch_end"]:
        raise UnfitError("it runs after the batch's metrics have been averaged")
    if use.comes_after():
        if "model" in parts["on_batch_end"] or set(written) & set(losses_of(use.recipe)):
            raise UnfitError("it uses the model or a loss after the optimizer's step")
        effects.check_keeps_to_itself(own, effects.made_by(own))
        effects.check_leaves_tensors(own)


def _write(
    parts: dict[str, list[str]],
    written: list[str],
    losses: list[str],
    read: list[str],
    writer: Writer,
    listener: Listener,
) -> None:
    kind = type(listener.callback)
    for name in sorted(set(read) - set(writer.losses.values())):
        raise UnfitError(f"it reads the batch metric `{name}`", kind)
    if writer.layout.style == "shared_batch" and writer.form.adapts:
        written = [name for name in written if name not in writer.known]  # its mean stays as it was
    held = callbacks.hold(writer, listener)
    codes = {
        "batch": writer.input,
        "output": writer.output,
        "batch_metrics": writer.metrics,
        "model": "self.model",
        "criterion": "self.criterion" if writer.recipe.criterion else "None",
        "device": "self.device",
        "is_train_loader": writer.trains,
        "loader_name": "loader",
        "epoch": "epoch",
    }
    for event in (event for event in EVENTS if event in parts):
        call = f"{held}.{event}({', '.join(codes[part] for part in parts[event])})"
        writer.add("batch_end" if event == "on_batch_end" else "batch_start", call, of=listener)
    writer.known += written
    for name in losses:
        writer.losses[f" {len(writer.losses)}" if writer.layout.losses_have_keys else name] = name
    writer.trainer["inference_mode"] = False
