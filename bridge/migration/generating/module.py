"""Puts the statements of a stage together as the methods of its LightningModule."""

import re
from collections.abc import Iterator

from torch import nn
from torch.utils.data import DistributedSampler

from bridge.base.introspection import is_ours
from bridge.migration.draft import NotPlainError
from bridge.migration.generating import losses
from bridge.migration.generating.adapter import Adapter
from bridge.migration.generating.events import Events
from bridge.migration.generating.form import is_torchs, periods_of, running_code, shown_loss
from bridge.migration.generating.own_code import state_class
from bridge.migration.generating.rewritten import Rewritten
from bridge.migration.generating.writer import Writer, indented, item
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
}


def write_module(writer: Writer, adapter: Adapter) -> dict[str, list[str]]:
    """The body of each method, by its signature."""
    _check_loaders(writer.recipe)
    events = Events(writer, adapter)
    _add_parts(writer, adapter)
    events.add_all()
    for _, rewritten in writer.recipe.described(Rewritten):
        rewritten.check_metrics(writer.known)
    methods = {"forward(self, *args, **kwargs)": ["return self.model(*args, **kwargs)"]}
    methods |= (_with_events if writer.form.has_events else _without_events)(writer, events)
    methods["predict_step(self, batch, batch_idx, dataloader_idx=0)"] = _prediction(writer)
    for signature, lines in writer.methods.items():
        methods[signature] = [*lines, *methods.get(signature, ())]
    methods = {
        signature: _with_locals(writer, lines) for signature, lines in methods.items() if lines
    }
    if writer.form.has_events:
        _attach(writer, adapter, methods)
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


def _add_parts(writer: Writer, adapter: Adapter) -> None:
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


def _attach(writer: Writer, adapter: Adapter, methods: dict[str, list[str]]) -> None:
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


# The two forms


def _forward(writer: Writer) -> tuple[list[str], list[str]]:
    """The statements that hand a batch on, and those that run the model."""
    recipe, layout, forward = writer.recipe, writer.layout, writer.recipe.plan.forward
    holder = f"{writer.input} = " * writer.form.adapts
    read = writer.input if layout.follows_new_batch else "batch"
    if writer.own_step:
        moved, running = writer.own_step.naming, list(writer.own_step.running)
    elif forward is not None:
        if hasattr(recipe.sample.batch, "shape"):
            advice = "Have the dataset give a tuple or a dict, and migrate again."
            raise NotPlainError("a loader whose batches are bare tensors", advice=advice)
        moved, running = losses.naming(forward), losses.forward_pass(forward, read, writer.output)
    elif recipe.own_runner is None:
        raise NotPlainError(f"the runner `{type(recipe.runner).__name__}`")
    else:
        device = ", self.device" * (layout.move_method == "_batch2device")
        moved = layout.move_method and f"runner.{layout.move_method}(batch{device})"
        returns = layout.batch_method in ("forward", "predict_batch")
        running = [f"{'runner.output = ' * returns}runner.{layout.batch_method}({read})"]
    if layout.batch_is_moved_late and writer.form.adapts:
        again = moved if forward is None else "batch"
        return [f"batch = {moved}"] if moved else [], [f"{holder}batch = {again}", *running]
    if not moved:
        return [f"{holder}batch"] if holder else [], running
    return [f"{holder}batch = {moved}"], running


def _with_events(writer: Writer, events: Events) -> dict[str, list[str]]:
    recipe, handover, run = writer.recipe, writer.handover, writer.run
    taking, running = _forward(writer)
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
    if methods["after_checkpoints(self)"]:
        methods["configure_callbacks(self)"] = ["return AfterCheckpoints()"]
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
    recipe, (taking, running) = writer.recipe, _forward(writer)
    trained = [name for name, trains in recipe.plan.loaders.items() if trains]
    evaluated = [name for name in recipe.loaders if name not in trained]
    by_size, are_several = writer.layout.counts_real_samples, len(evaluated) > 1
    own, metrics = writer.own_step, writer.metrics
    size = "batch_size" if own else "size"
    options = [f"batch_size={size if by_size else 1}", "on_step=False", "on_epoch=True"]
    options += [
        "prog_bar=not self.trainer.training",
        "sync_dist=True",
        *["add_dataloader_idx=False"] * are_several,
    ]
    value = f"precise({metrics}[name], self.device)"
    step = [
        *taking,
        *[f"{size} = size_of(batch)"] * by_size,
        *writer.statements("batch_start"),
        *([f"{metrics} = {{}}", *running] if own else [*running, "metrics = {}"]),
        *writer.statements("batch_end"),
        *["# A loader's value is the plain mean of its batches, as it was in Catalyst."]
        * (not by_size),
        f'logged = {{f"{{loader}}/{{name}}": {value} for name in {metrics}}}',
        f"self.log_dict(logged, {', '.join(options)})",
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


def _prediction(writer: Writer) -> list[str]:
    """The model's outputs by name. The user's callbacks do not run, as in `predict_loader`."""
    if writer.own_step:
        return list(writer.own_step.prediction)
    recipe, forward = writer.recipe, writer.recipe.plan.forward
    own = recipe.own_runner if recipe.own_runner in running_code(recipe) else None
    if own and (
        "predict_batch" in own.methods
        or (
            forward is None
            and hasattr(own.instance, "forward")
            and writer.layout.batch_method == "forward"
        )
    ):
        return ["return self.run.predict_batch(batch)"]
    if forward is not None:
        named = losses.naming(forward, "named_inputs")
        before = [*[f"batch = {named}"] * bool(named), *writer.statements("predict_batch_start")]
        return [*before, *losses.forward_pass(forward, "batch", "output"), "return output"]
    taking, running = _forward(writer)
    hears = (
        own is not None and "on_loader_start" in own.methods and writer.layout.runner_hears_events
    )
    starting = ['runner.begin_loader("infer", None)', *["runner.on_loader_start(runner)"] * hears]
    return [
        "if not batch_idx:",
        *indented(starting),
        *taking,
        "runner.begin_batch(size_of(batch))",
        *running,
        f"return {writer.output}",
    ]


def _with_locals(writer: Writer, lines: list[str]) -> list[str]:
    code = re.sub(r'"(?:[^"\\]|\\.)*"', "", "\n".join(lines))
    values = {writer.run: "self.run", "epoch": "self.current_epoch + 1"}
    used = [
        f"{name} = {value}"
        for name, value in values.items()
        if re.search(rf"(?<![\w.]){name}\b", code)
    ]
    return [*used, *lines]
