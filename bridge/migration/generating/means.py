"""The statements that average a batch's metrics, in a module without events."""

from torch.optim.lr_scheduler import ReduceLROnPlateau

from bridge.descriptions.optimization import SchedulerStep
from bridge.migration.generating.decisions import monitors
from bridge.migration.generating.rewritten import Rewritten
from bridge.migration.generating.writer import Writer
from bridge.migration.observing.recipe import by_key


def deciding_scores(writer: Writer) -> set[str]:
    """The metrics that a decision may go by, and in which two epochs can tie, as losses do not."""
    recipe, watched = writer.recipe, monitors(writer)
    schedulers = by_key(recipe.scheduler).values() if recipe.trains else ()
    if any(isinstance(one, ReduceLROnPlateau) for one in schedulers):
        watched += [writer.monitor(own.watch) for _, own in recipe.described(SchedulerStep)]
    names = {monitor.partition("/")[2] for monitor, _ in watched}
    names |= {name for _, own in recipe.described(Rewritten) for name in own.reads}
    return {name for name in names if "loss" not in name}


def averaging(writer: Writer, size: str, are_several: bool) -> list[str]:
    """`size` is the variable that holds the batch's. Several loaders may be evaluated."""
    by_size, metrics = writer.layout.counts_real_samples, writer.metrics
    weight, value = size if by_size else 1, f"precise({metrics}[name], self.device)"
    options = ["on_step=False", "on_epoch=True", "prog_bar=not self.trainer.training"]
    options += ["add_dataloader_idx=False"] * are_several
    lines = [
        *["# A loader's value is the plain mean of its batches, as it was in Catalyst."]
        * (not by_size),
        f'logged = {{f"{{loader}}/{{name}}": {value} for name in {metrics}}}',
    ]
    if not deciding_scores(writer):
        options = [f"batch_size={weight}", *options, "sync_dist=True"]
        return [*lines, f"self.log_dict(logged, {', '.join(options)})"]
    writer.init.append("self.running_means = Means()")
    return [
        *lines,
        f"for name, mean in self.running_means.update(logged, {weight}).items():",
        f"    self.log(name, mean, metric_attribute=name, {', '.join(options)})",
    ]
