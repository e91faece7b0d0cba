"""The statements for exports, pruning, Optuna's trials and a GAN's phases."""

import functools
import inspect
import os
from collections.abc import Mapping
from typing import Any

from bridge.base.distributed import get_nn_from_ddp_module
from bridge.descriptions import Description, Watch
from bridge.descriptions.batches import GradientPenalty, Loss
from bridge.descriptions.decisions import BatchCheckpoints, Checkpoints, Export, TrialReport
from bridge.descriptions.flow import InPhases, Phases
from bridge.descriptions.optimization import RateSweep, WeightPruning
from bridge.migration.draft import NotPlainError
from bridge.migration.generating.decisions import best_file
from bridge.migration.generating.losses import add_penalty
from bridge.migration.generating.values import Call, written_as
from bridge.migration.generating.writer import Writer
from bridge.migration.observing.recipe import Listener
from bridge.migration.rendering import literal
from bridge.migration.templates.batches import named
from bridge.utils.pruning import prune_model, remove_reparametrization

TOOLS = Export, WeightPruning, TrialReport, Phases, GradientPenalty, BatchCheckpoints, RateSweep
_MAIN_RANK = ["self.trainer.is_global_zero"]


def add_tool(writer: Writer, listener: Listener, own: Description | None) -> None:
    match own:
        case Export():
            _add_export(writer, listener, own)
        case WeightPruning():
            _add_pruning(writer, listener, own)
        case TrialReport():
            _add_trial(writer, listener, own)
        case Phases():
            _add_phases(writer, listener, own)
        case GradientPenalty():
            add_penalty(writer, listener, own)
        case BatchCheckpoints() if listener.gates:
            raise NotPlainError(f"the control flow around `{listener.name}`")
        case RateSweep():
            raise NotPlainError(
                "`LRFinder`, which ends the run with an exception",
                advice="Migrate without it. Lightning's `LearningRateFinder` does its job.",
            )


def check_phases(listener: Listener) -> None:
    """A loss is computed in a batch, so either of the two wrappers does the same to it."""
    gates = (gate for gate in listener.gates if isinstance(gate, InPhases))
    if not (all(gate.batches_only for gate in gates) or isinstance(listener.description, Loss)):
        raise NotPlainError(
            f"the callback `{listener.name}`, which hears of epochs and loaders in some phases",
            advice="Wrap it in a `PhaseBatchWrapperCallback`, and migrate again.",
        )


def _add_phases(writer: Writer, listener: Listener, own: Phases) -> None:
    cycles = []
    for name, phases in (("training_phases", own.training), ("other_phases", own.validation)):
        cycle = {} if phases == ((None, None),) else dict(phases)
        if listener.gates or None in cycle or len(cycle) not in (0, len(phases)):
            raise NotPlainError(f"the phases of `{listener.name}`, which are no plain cycle")
        cycles.append(writer.setting(name, "dict", cycle))
    writer.add(
        "batch_start",
        f"phases = {cycles[0]} if {writer.trains} else {cycles[1]}",
        f"{writer.run}.phase = next_phase({writer.run}, phases)",
    )


def _add_trial(writer: Writer, listener: Listener, own: TrialReport) -> None:
    if not writer.recipe.trains:
        raise NotPlainError("an Optuna trial that an evaluation reports to")
    monitor, mode = writer.monitor(own.watch)
    keeping = {} if own.min_delta is None else {"mode": mode, "min_delta": own.min_delta}
    reporter = writer.held(
        "trial_reporter", Call(f"{writer.package}.tracking.TrialReporter", keeping, (own.trial,))
    )
    earlier = writer.recipe.listeners[: writer.recipe.listeners.index(listener)]
    is_saved = any(isinstance(one.description, Checkpoints) for one in earlier)
    writer.add(
        "after_checkpoints" if is_saved else "epoch_end",
        f"if (score := {writer.run}.score({literal(monitor)})) is not None:",
        f"    {reporter}.report(float(score), epoch)",
        of=listener,
    )


def _add_pruning(writer: Writer, listener: Listener, own: WeightPruning) -> None:
    keeps_masks = own.after_stage and not own.removes_masks and writer.handover.is_followed
    if own.after_epochs or keeps_masks or own.reinitializes:
        raise NotPlainError(
            f"`{listener.name}`, whose pruned model is trained or reinitialised",
            advice="Prune at the stage's end alone and remove the masks, or migrate without it.",
        )
    layers = {} if own.layers is None else {"layers_to_prune": list(own.layers)}
    chosen: dict[str, Any] = {"keys_to_prune": list(own.tensors), **layers}
    steps = {}
    if own.after_stage:
        steps["prune"] = functools.partial(
            prune_model, pruning_fn=own.function, amount=own.amount, **chosen
        )
    if own.removes_masks:
        steps["remove_masks"] = functools.partial(remove_reparametrization, **chosen)
    for name, function in steps.items():
        writer.add("stage_end", f"{writer.held(name, function)}(self.model)")


def _add_export(writer: Writer, listener: Listener, own: Export) -> None:
    options = dict(own.options)
    if own.after_epochs or options.pop("qconfig_spec", None) is not None:
        raise NotPlainError(
            f"`{listener.name}`, which exports after epochs or by a `qconfig_spec`",
            advice="Export once, with the default `qconfig_spec`, and migrate again.",
        )
    _check_export(writer, listener, own)
    given = [writer.entry("export_paths", listener.name, _export_path(writer, own))]
    if own.input_keys is not None:
        given.append(literal(list(own.input_keys)))
    if options:
        given.append(f"**{writer.entry('export_options', listener.name, options)}")
    if own.of_best and own.at_end:
        path = writer.setting("ends_on", "str", _best_epoch(writer, listener))
        writer.add("stage_end", f"load_weights(self.model, {path})")
    elif own.of_best:
        path = writer.setting("export_from", "str", _best_epoch(writer, listener))
        given.append(f"weights_from={path}")
    if own.format != "quantized":
        given.insert(0, "self.last_batch")
        if not any("self.last_batch" in one.lines[0] for one in writer.actions["batch_end"]):
            writer.add("batch_end", f"self.last_batch = {writer.input}")
    function = {"onnx": "save_onnx", "quantized": "save_quantized"}.get(
        own.format, "save_traced_copy" if own.input_keys is None else "save_traced"
    )
    writer.add("stage_end", f"{function}(self.model, {', '.join(given)})", when=_MAIN_RANK)


def _check_export(writer: Writer, listener: Listener, own: Export) -> None:
    """The generated helpers take one model, and find its inputs by the parameters' names."""
    model, batch, forward = (
        writer.recipe.model,
        writer.recipe.sample.batch,
        writer.recipe.plan.forward,
    )
    if isinstance(model, dict):
        raise NotPlainError(f"`{listener.name}`, which exports a dict of models")
    if own.format == "quantized" or own.input_keys is not None:
        return
    if forward and isinstance(batch, list | tuple):
        batch = named(batch, forward.input_key, forward.target_key)
    method = getattr(get_nn_from_ddp_module(model), own.options.get("method", "forward"))
    names = inspect.signature(method).parameters
    if isinstance(batch, Mapping) and not all(name in batch for name in names):
        raise NotPlainError(
            f"`{listener.name}`, which traces a method whose parameters the batch does not name",
            advice="Name the parameters as the batch's keys, and migrate again.",
        )


def _best_epoch(writer: Writer, listener: Listener) -> str:
    savers = [own for _, own in writer.recipe.described(Checkpoints)]
    if not (writer.recipe.trains and savers and all(own.keep for own in savers)):
        raise NotPlainError(f"`{listener.name}`, which exports a best epoch that is not kept")
    return best_file(writer, Watch())


def _export_path(writer: Writer, own: Export) -> str:
    handover = writer.handover
    if not own.is_in_logdir:
        return own.path
    if not handover.is_script:
        return os.path.join(handover.logdir, own.path)
    if not writer.recipe.trains:
        raise NotPlainError("an export from an evaluation, into its log folder")
    return written_as(f'f"{{{handover.logdir}}}/../" + {literal(own.path)}', own.path)
