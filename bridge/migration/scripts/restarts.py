"""`resume` of a training, and of its checkpoint callbacks."""

import os
from collections.abc import Mapping

from bridge.callbacks.store import NAMED
from bridge.descriptions.decisions import BestWeights, Checkpoints, EarlyStop
from bridge.migration.draft import NotPlainError
from bridge.migration.generating.form import is_one_cycle
from bridge.migration.generating.restarts import Restart, RestartKind
from bridge.migration.observing.recipe import Listener, Recipe, by_key
from bridge.migration.scripts.outputs import code
from bridge.migration.scripts.settings import RESUMING, Settings
from bridge.migration.scripts.sites import Given, Site
from bridge.releases import current

LOAD_IT = "Load the weights into the model before the call, and migrate again."
_BY_GENERATION: dict[int, RestartKind] = {
    19: "epoch",
    20: "stage_epoch",
    21: "if_full",
    22: "if_runner",
}
_BY_NAME: dict[str, RestartKind] = {"resume_runner": "runner", "resume_model": "weights"}


def take_restart(site: Site, recipe: Recipe, settings: Settings, of_call: Given | None) -> None:
    """Adds a `Restart` to the recipe's listeners, where Catalyst loaded the file."""
    savers = [listener for listener, _ in recipe.described(Checkpoints)]
    found = [
        (recipe.listeners.index(saver), given)
        for saver in savers
        for name, given in settings.free.get(id(saver.callback), {}).items()
        if name in RESUMING
    ]
    if of_call is not None:
        is_late = settings.generation < 22
        later = recipe.listeners.index(savers[0]) if savers else len(recipe.listeners)
        found.append((later * is_late, of_call))
    if not found:
        return
    (index, given), *others = found
    if cause := "beside another" if others else _hindrance(recipe, given, settings.generation):
        raise NotPlainError(f"`{given.name}` {cause}", advice=LOAD_IT)
    kind = _BY_NAME.get(given.name, _BY_GENERATION[settings.generation])
    restart = Restart(path=code(site.text(given)), kind=kind)
    recipe.listeners.insert(index, Listener("resume", restart, restart))


def _hindrance(recipe: Recipe, given: Given, generation: int) -> str | None:
    ends_on_best = any(recipe.described(BestWeights)) or any(
        own.at_end for _, own in recipe.described(Checkpoints)
    )
    is_first_bad = any(own.first_is_bad for _, own in recipe.described(EarlyStop))
    causes = {
        "that is no path": not isinstance(given.value, str | os.PathLike) or given.value in NAMED,
        "of several models": isinstance(recipe.model, Mapping),
        "in a run that ends on its best epoch": ends_on_best,
        "of a one-cycle schedule": any(map(is_one_cycle, by_key(recipe.scheduler).values())),
        "beside this early stop": is_first_bad and generation in (20, 22),
        "in this release": generation == 19
        and (current(19).quirks.resumes_inside_stage or not current(19).quirks.first_epoch_number),
    }
    return next((cause for cause, holds in causes.items() if holds), None)
