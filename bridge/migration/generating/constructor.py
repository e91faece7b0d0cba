"""The statements by which a LightningModule takes its parts, and the state of a run."""

import re

from torch import nn

from bridge.base.introspection import is_ours
from bridge.migration.generating.adapter import Adapter
from bridge.migration.generating.form import is_torchs, running_code
from bridge.migration.generating.own_code import state_class
from bridge.migration.generating.writer import Writer
from bridge.migration.observing.recipe import Recipe, by_key
from bridge.migration.rendering import literal


def add_parts(writer: Writer, adapter: Adapter) -> None:
    recipe, parts, handover = writer.recipe, writer.parts, writer.handover
    if writer.form.has_events:
        writer.init.append(f"self.run = {_state(writer, adapter)}")
    network = parts.network(writer)
    if handover.is_one_of_several:
        path = writer.argument("weights_from", "str | None", handover.weights_from)
        writer.init += [f"network = {network}"] * (network != "network")
        writer.init.append(f"load_weights(network, {path})")
        writer.init += [f"freeze_as_before(network, {path})"] * handover.keeps_frozen
        network = "network"
        writer.add("stage_start", f"require_stage_before(self.trainer, self.hparams.{path})")
    if handover.keeps_frozen:
        inherited = ["super().on_save_checkpoint(checkpoint)"] * writer.form.has_events
        saving = [*inherited, 'checkpoint["frozen"] = frozen_in(self.model)']
        writer.methods["on_save_checkpoint(self, checkpoint)"] = saving
    model = parts.model(writer, network)
    writer.init.append(f"self.model = {model}.train()")
    if criteria := by_key(recipe.criterion):
        criterion = writer.as_module(parts.criterion(writer), recipe.criterion)
        writer.init.append(f"self.criterion = {criterion}")
        if handover.criterion_may_vary or any(map(_may_have_modes, criteria.values())):
            lines = ['"""The criterion stays in training mode."""', "self.model.eval()"]
            writer.methods["on_validation_model_eval(self)"] = lines
    if callbacks := {one.name: one.callback for one in recipe.listeners if one.own}:
        given = parts.callbacks(writer, callbacks)
        writer.init.append(f"self.callbacks = {given}")
    if writer.own_step and handover.is_script and writer.layout.style != "shared_batch":
        writer.init.append("self.epochs_before = 0  # for the quirks' seeds")
    if writer.own_step and handover.is_script and isinstance(recipe.model, dict):
        writer.init.append("self.model_keys = list(self.model)  # each has its entry in a `.pth`")
    if recipe.trains:
        writer.methods["on_fit_start(self)"].append("keep_earlier_run(self.trainer)")


def _may_have_modes(criterion: object) -> bool:
    """Any code but torch's and ours may read `self.training`."""
    if not isinstance(criterion, nn.Module):
        return False
    kind = type(criterion)
    return any(criterion.children()) or not (is_torchs(kind) or is_ours(kind))


def _state(writer: Writer, adapter: Adapter) -> str:
    recipe, forward = writer.recipe, writer.recipe.plan.forward
    if recipe.own_runner in running_code(recipe):
        return writer.parts.runner(writer)
    if not writer.form.adapts:
        return "Progress()"
    if state_class(recipe, adapter) == "State" or forward is None:
        return "State()"
    keys = (forward.input_key, forward.output_key, forward.target_key)
    listed = (literal(list(key) if isinstance(key, tuple) else key) for key in keys)
    return f"SupervisedRunner(None, None, {', '.join(listed)})"


def attach_state(writer: Writer, adapter: Adapter, methods: dict[str, list[str]]) -> None:
    """The state gets the settings that the user's code reads, or the adapter for it."""
    recipe, given = writer.recipe, ""
    if writer.form.adapts:
        code = "\n".join(line for lines in methods.values() for line in lines)
        used = adapter.closure(
            [state_class(recipe, adapter), "Metrics"], adapter_names(recipe, code)
        )
        keys = {
            f"{part}_keys": list(members)
            for part in ("model", "optimizer", "scheduler")
            if isinstance(members := getattr(recipe, part), dict)
        }
        first = writer.layout.first_global_epoch + writer.handover.epochs_evaluated
        offered = {**writer.layout.settings, **keys, "first_epoch": first}
        heads = {path.partition(".")[0] for path in writer.paths}
        needed = {
            name: value
            for name, value in offered.items()
            if name in (*used, "model_keys") and (name != "logdir" or name in heads)
        }
        given = f", **{writer.parts.take(writer, 'settings', needed)}" if needed else ""
    writer.init.append(f"self.run.attach(self{given})")
    writer.init += ["self.trains = False"] * (not recipe.trains)


def adapter_names(recipe: Recipe, code: str) -> set[str]:
    """The members of the adapter that the user's code and the module's use."""
    paths = re.findall(r"\b(?:runner|self\.run|self\.experiment)\.([\w.]+)|\]\.(on_\w+)", code)
    names = {part for pair in paths for path in pair for part in path.split(".")}
    for own in filter(None, (*running_code(recipe), recipe.own_experiment)):
        names |= {part for path in own.usage.paths for part in path.split(".")}
        names |= own.usage.of_self.keys() | own.usage.of_base
        names |= {name for name in own.usage.names if name.startswith("on_") or name == "loggers"}
        names |= own.usage.names & {"get_key", "set_key", "get_attr", "set_attr", "state"}
    return names
