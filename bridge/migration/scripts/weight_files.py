"""Which callback writes the `.pth` files of one of Catalyst's checkpoint callbacks."""

import re
from typing import Any

from bridge.descriptions.decisions import Checkpoints
from bridge.descriptions.optimization import SchedulerStep
from bridge.migration.generating import Call, Writer
from bridge.migration.observing.recipe import Recipe
from bridge.migration.scripts.settings import Context

_NUMBERED = re.compile(r"_metrics\.json|\w\.\d+(_full)?\.pth")


def weight_writer(
    writer: Writer, own: Checkpoints, folder: str, context: Context, entries: dict[str, Any]
) -> Call:
    """`entries` are the arguments of the layout that has keys."""
    given: dict[str, Any] = {}
    if own.watch and (own.saves_best or context.generation == 22):
        given["monitor"], given["mode"] = writer.monitor(own.watch)
        given |= {} if own.min_delta is None else {"min_delta": own.min_delta}
    given |= {"keep": own.keep} if own.keep > 1 else {}
    if context.generation < 22:
        kind, more = _with_keys(writer.recipe, own, context)
        given = {name: given[name] for name in given if name != "keep" or "numbered" in kind}
        given |= more | entries
    elif own.saves_training_state:
        kind = "numbered.NumberedRunner"
        given |= {"before_scheduler": True} if _precedes_scheduler(writer.recipe, own) else {}
    else:
        kind = "numbered.NumberedWeights"
    return Call(f"{writer.package}.{kind}", given, (folder,))


def _with_keys(recipe: Recipe, own: Checkpoints, context: Context) -> tuple[str, dict[str, Any]]:
    """Numbered files are written only where the script may want them."""
    is_wanted = own.keep > 1 or any(map(_NUMBERED.search, context.named_files))
    is_19 = context.generation == 19
    if not (is_wanted and own.keep) or (
        is_19 and context.release.quirks.names_checkpoints_by != "epoch"
    ):
        return "results.PthCheckpoints", {}
    more: dict[str, Any] = {} if recipe.plan.name == "train" else {"stage": recipe.plan.name}
    more |= {"first": 0} if is_19 and not context.release.quirks.first_epoch_number else {}
    return f"numbered.Numbered{'ByLoader' if context.generation == 21 else 'Checkpoints'}", more


def _precedes_scheduler(recipe: Recipe, own: Checkpoints) -> bool:
    described = [listener.description for listener in recipe.listeners]
    later = described[described.index(own) :]
    return any(isinstance(one, SchedulerStep) and one.interval == "epoch" for one in later)
