"""Fits an observed recipe to a script, whose runner and callbacks live on between its calls."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from bridge.base.introspection import is_ours
from bridge.descriptions.batches import Aggregation
from bridge.descriptions.decisions import Checkpoints, Predictions
from bridge.descriptions.optimization import Optimization
from bridge.migration.draft import Obstacle
from bridge.migration.observing.definitions import place_of
from bridge.migration.observing.observer import BUILDS, own_part
from bridge.migration.observing.recipe import Listener, Own, Recipe, by_key
from bridge.migration.observing.usage import Usage, usage_of_function
from bridge.migration.scripts.running import Observed

_OF_HELPERS = ("model", "device", "predict_batch", "epochs_before", "given_device")
"""What the generated helpers use of a runner."""
_DECIDED_BY_RUN = ("stages", "seed", "hparams", "num_epochs")
_ENTRIES = ("train", "infer", "predict_loader", "evaluate_loader", "run")


def fit_to_script(observed: Observed) -> Recipe:
    """As if its runner were new. The new script counts the earlier epochs itself."""
    recipe, earlier = observed.recipe, observed.earlier_epochs
    plan, seeding = recipe.plan, recipe.plan.seeding
    if seeding.first_epoch is not None and seeding.model is not None:
        model = seeding.model - earlier * seeding.parts_follow_epochs
        offset = (seeding.first_epoch - earlier - model) % 2**32
        seeding = replace(seeding, model=model, first_epoch=model + offset)
    counted = 0 if seeding.parts_follow_epochs else earlier
    state = replace(plan.state, first_global_epoch=plan.state.first_global_epoch - counted)
    name = plan.name or ("train" if recipe.trains else "evaluation")
    recipe.plan = replace(plan, name=name, seeding=seeding, state=state)
    recipe.own_experiment = None
    for listener in recipe.listeners:
        if _keeps_function(listener):
            continue
        if isinstance(listener.description, Predictions) and is_ours(type(listener.callback)):
            listener.own = _kept(listener.callback, Usage(reads={"output": "", "loader_name": ""}))
            listener.own.usage.names.add("on_batch_end")
        else:  # its constructor may compute what the base is given
            listener.own = listener.own or own_part(listener.callback)
        listener.description = None if listener.own else listener.description
    _keep_own_loggers(recipe)
    return recipe


def _keeps_function(listener: Listener) -> bool:
    """The user's function that sums metrics up takes its callback's place, as own code."""
    described = listener.description
    function = described.function if isinstance(described, Aggregation) else None
    usage = usage_of_function(function, position=1)
    if usage is None or not is_ours(type(listener.callback)):
        return False
    listener.callback, listener.own = function, Own(function, [], None, {}, usage, is_kept=True)
    return True


def _keep_own_loggers(recipe: Recipe) -> None:
    """Not those that outlast a stage, which would be opened and closed for each."""
    if len(getattr(recipe.runner, "stages", ())) > 1:
        return
    others, taken = {}, {listener.name for listener in recipe.listeners}
    for key, logger in recipe.loggers.items():
        if own := own_part(logger):
            own.usage.reads.setdefault("hparams", "")
            name = f"{key}_logger" if key in taken else key
            recipe.listeners.append(Listener(name, logger, None, own, is_logger=True))
        else:
            others[key] = logger
    recipe.loggers = others


def keep_runner(recipe: Recipe, outside: Usage, more: Sequence[str] = ()) -> None:
    """The module runs on the script's runner object, which offers what the script reads too."""
    own = recipe.own_runner or _kept(recipe.runner, Usage())
    helpers = dict.fromkeys((*_OF_HELPERS, *more), "")
    usage = replace(
        own.usage,
        reads=helpers | outside.reads | own.usage.reads,
        writes=[*own.usage.writes, *outside.writes],
        of_self=outside.of_self | own.usage.of_self,
        names=own.usage.names | (outside.names & {"state"}),
        texts=own.usage.texts | outside.texts,
        lookups=outside.lookups | own.usage.lookups,
    )
    recipe.own_runner = replace(own, usage=usage, is_kept=True)


def _kept(instance: Any, usage: Usage) -> Own:
    return Own(instance, [], type(instance), {}, usage, is_kept=True)


def overrides_in(recipe: Recipe, method: str) -> Iterator[Obstacle]:
    """The runner's methods that Catalyst called on the way to this stage, and nothing now would."""
    own = recipe.own_runner
    for name, member in own.methods.items() if own else ():
        builds = method != "run" and (BUILDS.fullmatch(name) or name in _DECIDED_BY_RUN)
        is_skipped = builds or name in (*_ENTRIES, "get_trial", "get_datasets")
        is_many = name == "on_experiment_end" and len(getattr(recipe.runner, "stages", ())) > 1
        if own and hasattr(own.base, name) and (is_skipped or is_many):
            advice = "Do its work outside the runner, hand `train` the result, and migrate again."
            what = f"`{own.name}.{name}`, which replaces Catalyst's"
            yield Obstacle(what, advice, place_of(member))


def leftovers_between(earlier: Recipe, later: Recipe) -> Iterator[Obstacle]:
    """What Catalyst took from one training into the next, and Lightning would not."""

    def share(part: str) -> bool:
        first, second = (by_key(getattr(one, part)).values() for one in (earlier, later))
        return any(one is other for one in first for other in second)

    if not (earlier.trains and later.trains):
        return
    accumulates = any(own.batches_per_step > 1 for _, own in earlier.described(Optimization))
    if accumulates and share("model"):
        advice = "Train a copy of the model: `model = copy.deepcopy(model)`, with a new optimizer."
        yield Obstacle("gradients that accumulate from one training into the next", advice)
    loads = (own.at_end.sources for _, own in earlier.described(Checkpoints) if own.at_end)
    if share("optimizer") and any("optimizer" in sources for sources in loads):
        advice = "Make a new optimizer for the second training, and migrate again."
        yield Obstacle("an optimizer that goes on from the best epoch's state", advice)
