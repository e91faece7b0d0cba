"""The statements that run the model on a batch, in a step and in a prediction."""

import re

from bridge.descriptions import Description
from bridge.descriptions.batches import BatchTransform
from bridge.descriptions.metrics import Metric
from bridge.migration.draft import NotPlainError
from bridge.migration.generating import losses
from bridge.migration.generating.form import running_code
from bridge.migration.generating.rewritten import OwnStep, Rewritten
from bridge.migration.generating.writer import Writer, indented
from bridge.migration.observing.definitions import is_users


def forward_statements(writer: Writer) -> tuple[list[str], list[str]]:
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


def widening(writer: Writer) -> list[str]:
    """The user's code may hand the outputs to NumPy. Built-in metrics see to that themselves."""
    paths = {path.partition(".")[0] for path in writer.paths}
    is_read = bool(paths & {"output", "batch_out", "batch"} and writer.recipe.own_callbacks)
    is_passed = re.search(
        rf"\b{re.escape(writer.output)}\b", "\n".join(writer.statements("batch_end"))
    ) and any(_is_users(listener.description) for listener in writer.recipe.listeners)
    line = f"{writer.output} = in_float32({writer.output}, self.trainer)"
    return [line] if is_read or is_passed else []


def _is_users(described: Description | None) -> bool:
    if isinstance(described, Metric):
        return described.formula.name == "function"
    if isinstance(described, BatchTransform):
        return is_users(described.function)
    return isinstance(described, Rewritten) and not isinstance(described, OwnStep)


def prediction_statements(writer: Writer) -> list[str]:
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
    taking, running = forward_statements(writer)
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
