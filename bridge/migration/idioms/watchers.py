"""A callback that only watches the epochs becomes a `lightning.Callback`."""

import ast
import re
from functools import partial
from typing import Any

import lightning

from bridge.migration.generating import Writer
from bridge.migration.generating.restarts import Restart
from bridge.migration.generating.rewritten import ANY_ENDING, Rewritten, UnfitError
from bridge.migration.idioms import callbacks, effects, state, syntax
from bridge.migration.idioms.reading import OwnClass, Rewrite
from bridge.migration.observing.recipe import Listener
from bridge.migration.rendering import literal

_PARAMETERS = ("trainer", "pl_module")
_CONFIGURING = "configure_callbacks(self)"
_OF_ALL_STAGES = {
    "metric_manager": {"epoch": 0, "epoch_log": 1},
    "flat_metrics": {"global_epoch": 0},
    "shared_batch": {"global_epoch_step": 0},
}
_SCORES = {
    "metric_manager": r"metrics\.(valid_values|epoch_values\[(?P<loader>'\w+')\])",
    "flat_metrics": r"(valid_metrics|(?P<joined>epoch_metrics))",
    "shared_batch": r"epoch_metrics\[(?P<loader>'\w+')\]",
}


def hooks_for(own: OwnClass) -> dict[str, str]:
    start, end = own.layout.stage_events
    epochs = {"on_epoch_start": "on_train_epoch_start", "on_epoch_end": "on_train_epoch_end"}
    return {start: "on_train_start", **epochs, end: "on_train_end"}


def rewrite(own: OwnClass) -> Rewrite:
    hooks, methods = hooks_for(own), callbacks.working_methods(own, None)
    own.check_overrides([*hooks, *own.methods.keys() - methods.keys()])
    for name in sorted(own.attributes - {"__init__"}):
        if hasattr(lightning.Callback, name):
            raise UnfitError(f"a `lightning.Callback` has a `{name}` of its own")
    if not all(use.recipe.trains and not use.listener.gates for use in own.uses):  # type: ignore[union-attr]
        raise UnfitError("it is under control flow, or in a stage that does not train")
    effects.check_keeps_to_itself(own, effects.made_by(own))
    read: list[str] = []
    for event in sorted(hooks.keys() & methods.keys()):
        root, function = state.state_of(methods[event]), methods[event]
        for name in sorted(set(_PARAMETERS) & syntax.names_in(syntax.tree_of(function))):
            raise UnfitError(f"it has a variable `{name}`")
        codes = _counters(own, root, is_in_epoch="epoch" in event)
        if event == "on_epoch_end":
            codes |= _scores(own, function, root, read)
            codes[f"{root}.model.state_dict"] = "pl_module.model.state_dict"
        state.parts_used(function, codes)
        function = syntax.substituted(function, codes)
        state.check_is_gone(function, root)
        methods[event] = syntax.with_signature(function, hooks[event], _PARAMETERS)
    own.check_stands_alone(methods.values())
    for method in methods.values():
        for node in syntax.attributes_of(syntax.tree_of(method)):
            if node.attr in hooks:
                raise UnfitError(f"it calls its own `{node.attr}`")
    node = own.rebuilt("lightning.Callback", methods.values())
    description = Rewritten(
        kind=own.kind,
        write=partial(_write, own.is_script),
        reads=tuple(sorted(read)),
        needs_plain_steps=True,
    )
    starts = (methods[event] for event in hooks.keys() & methods.keys() if event.endswith("_start"))
    early = [name for one in starts for name in syntax.stored_on_self(syntax.tree_of(one))]
    descriptions = dict.fromkeys(range(len(own.uses)), description)
    way, private = "A `lightning.Callback`", [*hooks, *early]
    return Rewrite(way, node, ["import lightning"], descriptions, private)


def _counters(own: OwnClass, root: str, is_in_epoch: bool) -> dict[str, str]:
    codes = {f"{root}.num_epochs": "trainer.max_epochs"}
    if not is_in_epoch:
        return codes
    number = "(trainer.current_epoch + 1)"
    codes |= dict.fromkeys(state.spellings(own.layout, root, ["epoch"]), number)
    if own.layout.style == "metric_manager":
        codes[f"{root}.stage_epoch"] = "trainer.current_epoch"
    if own.is_only_stage:  # the epochs of all stages are its own
        first = own.layout.first_global_epoch
        for name, start in _OF_ALL_STAGES[own.layout.style].items():
            shifted = f"(trainer.current_epoch + {first + start})"
            codes[f"{root}.{name}"] = shifted if first + start else "trainer.current_epoch"
    return codes


def _scores(own: OwnClass, function: Any, root: str, read: list[str]) -> dict[str, str]:
    """The expression for each of the epoch's metrics that it reads by name."""
    pattern, codes = re.compile(rf"{root}\.{_SCORES[own.layout.style]}"), {}
    for node in ast.walk(syntax.tree_of(function)):
        found = isinstance(node, ast.Subscript) and pattern.fullmatch(ast.unparse(node.value))
        if not (found and isinstance(node, ast.Subscript)):
            continue
        names = set()
        for use in own.uses:
            plan, name = use.recipe.plan, state.key_of(node.slice, use.own.instance)
            loader = plan.main_metric and plan.main_metric.loader
            if written := found.groupdict().get("loader"):
                loader = ast.literal_eval(written)
            elif found.groupdict().get("joined"):
                fitting = (one for one in plan.loaders if name.startswith(f"{one}_"))
                loader = max(fitting, key=len, default=None)
                name = name.removeprefix(f"{loader}_")
            if loader not in plan.loaders or all(plan.loaders.values()):
                raise UnfitError(f"it reads `{ast.unparse(node)}`, which is not logged in time")
            if name.endswith(ANY_ENDING):
                raise UnfitError("it computes the name of a metric")
            read.append(name)
            is_whole = isinstance(node.slice, ast.Constant)
            if not is_whole and found.groupdict().get("joined"):
                raise UnfitError("it computes the name of a metric")
            rest = f"{literal(f'{loader}/')} + {ast.unparse(node.slice)}"
            names.add(literal(f"{loader}/{name}") if is_whole else rest)
        if len(names) > 1:
            raise UnfitError("it reads another loader's metrics in each stage")
        codes[ast.unparse(node)] = f"trainer.callback_metrics[{names.pop()}].item()"
    return codes


def _write(is_script: bool, writer: Writer, listener: Listener) -> None:
    if any(writer.recipe.described(Restart)):
        raise UnfitError("a resumed run counts its epochs in another way", type(listener.callback))
    if is_script:
        writer.recipe.lightning_callbacks.append(listener.callback)
        return
    held, lines = callbacks.hold(writer, listener), writer.methods[_CONFIGURING]
    lines[:] = [f"{lines[0][:-1]}, {held}]" if lines else f"return [{held}]"]
