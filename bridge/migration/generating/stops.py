"""The statements by which `need_early_stop` ends a loader, as it has done since 20.x."""

import re

from bridge.migration.generating.form import running_code
from bridge.migration.generating.writer import Writer
from bridge.migration.observing.recipe import Recipe

_IN_LOADER = re.compile("_(batch|loader)|_start|^forward|^log_")


def add_leaving(writer: Writer) -> None:
    """After all the user's code of these events."""
    if not _may_leave_loader(writer.recipe):
        return
    if writer.layout.stage_events[0] == "on_experiment_start":  # 22.x asked before each batch
        writer.add("loader_start", "refuse_stop_before_loader(self)")
        writer.add("batch_end", "leave_loader_if_asked(self, fetches_first=True)")
    else:
        writer.add("batch_end", "leave_loader_if_asked(self)")


def _may_leave_loader(recipe: Recipe) -> bool:
    return recipe.plan.state.style != "metric_manager" and any(
        _IN_LOADER.search(way) or not own.classes  # a lone function sums up a batch or a loader
        for own in running_code(recipe)
        for write in own.usage.writes
        if write.path.endswith("early_stop")
        for way in own.usage.reaching(write.function)
    )
