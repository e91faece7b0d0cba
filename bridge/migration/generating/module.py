"""Puts the statements of a stage together as the methods of its LightningModule."""

import re
from collections.abc import Iterator

from torch.utils.data import DistributedSampler

from bridge.migration.draft import NotPlainError
from bridge.migration.generating.adapter import Adapter
from bridge.migration.generating.constructor import add_parts, attach_state
from bridge.migration.generating.events import Events
from bridge.migration.generating.form import periods_of, shown_loss
from bridge.migration.generating.forward import (
    forward_statements,
    prediction_statements,
    widening,
)
from bridge.migration.generating.means import averaging
from bridge.migration.generating.rewritten import Rewritten
from bridge.migration.generating.writer import Writer, item
from bridge.migration.observing.recipe import Recipe, by_key
from bridge.migration.rendering import literal
from bridge.utils.loaders import length_of

_OF_EVENTS = {
    "stage_start": "start_stage(self)",
    "epoch_start": "start_epoch(self)",
    "loader_start": "start_loader(self, loader)",
    "loader_end": "end_loader(self, loader)",
    "epoch_end": "end_epoch(self)",
    "after_checkpoints": "after_checkpoints(self)",
    "stage_end": "end_stage(self)",
    "exception": "report_exception(self, loader)",
}


def write_module(writer: Writer, adapter: Adapter) -> dict[str, list[str]]:
    """The body of each method, by its signature."""
    _check_loaders(writer.recipe)
    events = Events(writer, adapter)
    add_parts(writer, adapter)
    events.add_all()
    for _, rewritten in writer.recipe.described(Rewritten):
        rewritten.check_metrics(writer.known)
    methods = {"forward(self, *args, **kwargs)": ["return self.model(*args, **kwargs)"]}
    methods |= (_with_events if writer.form.has_events else _without_events)(writer, events)
    methods["predict_step(self, batch, batch_idx, dataloader_idx=0)"] = prediction_statements(
        writer
    )
    for signature, lines in writer.methods.items():
        methods[signature] = [*lines, *methods.get(signature, ())]
    methods = {
        signature: _with_locals(writer, lines) for signature, lines in methods.items() if lines
    }
    if writer.form.has_events:
        attach_state(writer, adapter, methods)
    ignored = f"ignore={literal(writer.objects)}" * bool(writer.objects)
    parameters = "".join(f", {name}: {kind}" for name, kind in writer.annotations.items())
    opening = ["super().__init__()", f"self.save_hyperparameters({ignored})"]
    return {f"__init__(self{parameters})": [*opening, *writer.init], **methods}


_LENGTH = "Give its dataset a `__len__`, and migrate again."
_SHARE = "Use `shuffle` in its place, and migrate again. Lightning shares the rows among ranks."


def _check_loaders(recipe: Recipe) -> None:
    periods = periods_of(recipe)
    if recipe.trains and all(
        name in periods for name in recipe.loaders if recipe.plan.loaders[name]
    ):
        raise NotPlainError("epochs in which no loader trains")
    if recipe.trains and not by_key(recipe.optimizer):
        raise NotPlainError("a training loader in a stage without an optimizer")
    for name, loader in recipe.loaders.items():
        if length_of(loader) is None:
            raise NotPlainError(f"the loader `{name}`, which has no length", advice=_LENGTH)
        if isinstance(getattr(loader, "sampler", None), DistributedSampler):
            raise NotPlainError(f"the DistributedSampler of `{name}`", advice=_SHARE)


def _with_events(writer: Writer, events: Events) -> dict[str, list[str]]:
    recipe, handover, run = writer.recipe, writer.handover, writer.run
    taking, running = forward_statements(writer)
    counting = [
        f"{run}.begin_batch(size_of(batch))",
        *["metrics = run.batch_metrics"] * (not writer.form.adapts),
    ]
    name = getattr(recipe.runner, "_loss_key", "loss")
    result = events.training.loss or f"{run}.shown_loss({literal(name) * (name != 'loss')})"
    step = [
        *taking,
        *counting,
        *writer.statements("batch_start"),
        *running,
        *widening(writer),
        *writer.statements("batch_end"),
    ]
    methods = {"step(self, batch, loader)": [*step, f"return {result}"]}
    methods |= {signature: writer.statements(event) for event, signature in _OF_EVENTS.items()}
    for event, line in _seeding(writer):
        if any("(runner)" in own for own in methods[_OF_EVENTS[event]]):
            methods[_OF_EVENTS[event]].insert(0, line)
    if handover.is_one_of_several and recipe.plan.seeding.counts_across_stages:
        path = writer.setting("counts_from", "str | None", handover.counts_from)
        methods["start_stage(self)"].insert(0, f"self.count_on_from({path})")
    if handover.is_one_of_several and recipe.trains:
        path = writer.setting(
            "hands_over_in",
            "str | None",
            handover.checkpoint("final") if handover.is_followed else None,
        )
        methods["end_stage(self)"] += [f"if {path}:", f"    self.trainer.save_checkpoint({path})"]
    callers = {"after_checkpoints": "AfterCheckpoints()", "exception": "ReportException()"}
    if needed := [made for event, made in callers.items() if methods[_OF_EVENTS[event]]]:
        methods["configure_callbacks(self)"] = [f"return [{', '.join(needed)}]"]
    return methods


def _seeding(writer: Writer) -> Iterator[tuple[str, str]]:
    """For the user's code that draws random numbers outside a loader."""
    seeding = writer.recipe.plan.seeding
    if seeding.first_epoch is None:
        return
    if not seeding.data_comes_last:
        yield "stage_start", reseeding_for_data(writer)
    if seeding.seeds_epoch_start and seeding.seeds_epoch_event:
        yield "epoch_start", "quirks.reseed(self.trainer)"


def reseeding_for_data(writer: Writer) -> str:
    may_follow = writer.handover.is_one_of_several or writer.handover.is_script
    follows = writer.recipe.plan.seeding.parts_follow_epochs and may_follow
    offset = f", {writer.handover.epochs_evaluated}" * bool(
        follows and writer.handover.epochs_evaluated
    )
    return f"quirks.reseed_for_data(self.trainer{offset}{', by_epoch=True' * follows})"


def _without_events(writer: Writer, events: Events) -> dict[str, list[str]]:
    recipe, (taking, running) = writer.recipe, forward_statements(writer)
    trained = [name for name, trains in recipe.plan.loaders.items() if trains]
    evaluated = [name for name in recipe.loaders if name not in trained]
    by_size, are_several = writer.layout.counts_real_samples, len(evaluated) > 1
    own, metrics = writer.own_step, writer.metrics
    size = "batch_size" if own else "size"
    step = [
        *taking,
        *[f"{size} = size_of(batch)"] * by_size,
        *writer.statements("batch_start"),
        *([f"{metrics} = {{}}", *running] if own else [*running, "metrics = {}"]),
        *widening(writer),
        *writer.statements("batch_end"),
        *averaging(writer, size, are_several),
        f"return {metrics}",
    ]
    methods = {"step(self, batch, loader)": step}
    if trained:
        shown = shown_loss(recipe)
        loss = events.training.loss or (item(metrics, shown) if shown else None)
        if loss is None and not (own and own.steps_by_hand):
            raise NotPlainError("a stage that trains without a loss")
        methods["training_step(self, batch)"] = [
            f"{f'{metrics} = ' * bool(loss)}self.step(batch, {literal(trained[0])})",
            *writer.statements("train"),
            *_showing(loss, is_a_number=bool(own and own.steps_by_hand)),
        ]
    for kind, loaders in (("validation", "val"), ("test", "test")) if evaluated else ():
        name = f"list(self.trainer.{loaders}_dataloaders)[dataloader_idx]"
        signature = f"{kind}_step(self, batch{', batch_idx, dataloader_idx=0' * are_several})"
        lone = literal(evaluated[0] if kind == "validation" else "test")
        methods[signature] = [f"self.step(batch, {name if are_several else lone})"]
    starts = (
        ["on_fit_start(self)"] if trained else ["on_validation_start(self)", "on_test_start(self)"]
    )
    methods |= {signature: writer.statements("stage_start") for signature in starts}
    # Another run's model may have a `train` method of its own, which Lightning would not call.
    training = ["self.model.train()"] * bool(trained and (writer.handover.is_script or own))
    methods["on_train_epoch_start(self)"] = [*writer.statements("epoch_start"), *training]
    methods["on_train_end(self)"] = writer.statements("stage_end")
    return methods | {"on_train_epoch_end(self)": writer.statements("epoch_end")}


def _showing(loss: str | None, is_a_number: bool) -> list[str]:
    """The user's own step may have logged its loss as a number, which Lightning does not take."""
    value = f"torch.as_tensor({loss})" if is_a_number else loss
    logging = 'self.log("loss", loss, prog_bar=True, batch_size=1)'
    return [f"loss = {value}", logging, "return loss"] if loss else []


def _with_locals(writer: Writer, lines: list[str]) -> list[str]:
    code = re.sub(r'"(?:[^"\\]|\\.)*"', "", "\n".join(lines))
    values = {writer.run: "self.run", "epoch": "self.current_epoch + 1"}
    used = [
        f"{name} = {value}"
        for name, value in values.items()
        if re.search(rf"(?<![\w.]){name}\b", code)
    ]
    return [*used, *lines]
