"""The plainest form of a LightningModule that trains as a recipe says."""

import re
from dataclasses import dataclass
from typing import Any

from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau
from torch.utils.data import DataLoader

from bridge.descriptions.batches import Aggregation, GradientPenalty, Loss, Mixing
from bridge.descriptions.decisions import Export, TrialReport
from bridge.descriptions.flow import InPhases, LoaderPeriods, Phases
from bridge.descriptions.metrics import Metric
from bridge.descriptions.optimization import Optimization, SchedulerStep, SoftUpdate, WeightPruning
from bridge.migration.generating.handover import Handover
from bridge.migration.generating.rewritten import Rewritten
from bridge.migration.observing.definitions import is_users, statements_of
from bridge.migration.observing.recipe import Listener, Own, Recipe, by_key
from bridge.migration.rendering import literal

CLIP_LIMITS = {"clip_grad_norm_": "max_norm", "clip_grad_value_": "clip_value"}
RATE_NAME = re.compile(r"(^|[/_])(lr|momentum)($|[/_])")
_NEED_EVENTS = Export, WeightPruning, TrialReport, Phases
_OF_TRAINING = {"optimizer", "scheduler", "lr", "momentum", "engine"}
_OF_GRADIENTS = {"backward", "grad", "zero_grad", "autograd"}
_OF_WEIGHTS = {"model", "criterion", "forward", "predict_batch"}


@dataclass(frozen=True)
class Form:
    adapts: bool
    """The user's own callbacks or runner are called through the adapter."""
    has_events: bool
    """It is an `EventModule`, which knows where each loader starts and ends."""
    is_automatic: bool
    """Lightning makes the backward pass and the steps."""


def form_of(recipe: Recipe, handover: Handover) -> Form:
    adapts = bool(running_code(recipe))
    has_events = adapts or handover.saves_counts or _needs_events(recipe)
    return Form(adapts, has_events, recipe.trains and _is_automatic(recipe, handover, has_events))


def running_code(recipe: Recipe) -> list[Own]:
    """The user's callbacks, and the runner unless it only names keys or makes the datasets."""
    runner = recipe.own_runner
    return [*recipe.own_callbacks, *([runner] if runner and not stands_alone(runner) else [])]


def stands_alone(own: Own) -> bool:
    """Whether a runner or an experiment does its whole job without its base, and keeps nothing."""
    usage, helpers = own.usage, {name for name in own.methods if not hasattr(own.base, name)}
    hooks = {"__init__", "get_datasets", "get_transforms", "_postprocess_model_for_stage"}
    constructor = own.methods.get("__init__")
    passes_on = constructor is None or only_calls_base(constructor)
    is_own = usage.of_self.keys() - {"__init__"} <= own.methods.keys() and not usage.set_on_self
    return (
        not own.is_kept
        and own.methods.keys() <= hooks | helpers
        and passes_on
        and is_own
        and usage.of_base <= {"__init__"}
    )


def only_calls_base(constructor: Any) -> bool:
    statements = statements_of(constructor)
    return len(statements) == 1 and bool(re.match(r"super\([\w, ]*\)\.__init__\(", statements[0]))


def periods_of(recipe: Recipe) -> dict[str, int]:
    given = (described.periods for _, described in recipe.described(LoaderPeriods))
    pairs = (pair for periods in given for pair in periods.items())
    return {name: period for name, period in pairs if period != 1 and name in recipe.loaders}


def phase_conditions(recipe: Recipe, listener: Listener, run: str) -> list[str]:
    """Those under which it hears of a batch. Without a phase, every callback does."""
    gates = [gate for gate in listener.gates if isinstance(gate, InPhases)]
    return [
        f"{run}.phase not in {literal(list(gate.phases))}"
        if gate.is_negated
        else f"{run}.phase in {literal([*gate.phases, None])}"
        for gate in (gates if any(recipe.described(Phases)) else ())
    ]


def losses_of(recipe: Recipe) -> list[str]:
    """The names of the built-in losses and of their sums, in order."""
    names: list[str] = []
    for listener in recipe.listeners:
        described = listener.description
        names += described.losses if isinstance(described, Rewritten) else ()
        described = described.loss if isinstance(described, Mixing) else described
        is_criterion = isinstance(described, Metric) and described.formula.name == "criterion"
        if isinstance(described, Aggregation) and "batch" not in described.scopes:
            continue
        if isinstance(described, Loss | Aggregation | GradientPenalty) or (
            is_criterion and isinstance(described, Metric)
        ):
            names.append(described.name)
    return names


def trained_loss(recipe: Recipe) -> str | None:
    return next((own.loss for _, own in recipe.described(Optimization) if own.backpropagates), None)


def shown_loss(recipe: Recipe) -> str | None:
    """The one that Catalyst's progress bar had, which `training_step` returns."""
    names, usual = losses_of(recipe), getattr(recipe.runner, "_loss_key", "loss")
    if usual in names or not names:
        return usual if names else None
    if recipe.plan.state.style == "metric_manager":
        return names[-1]
    return next((name for name in names if "loss" in name), trained_loss(recipe))


def is_torchs(definition: Any) -> bool:
    return str(getattr(definition, "__module__", "")).startswith("torch.")


def is_one_cycle(scheduler: Any) -> bool:
    return hasattr(scheduler, "recalculate") and hasattr(scheduler, "warmup_steps")


def clip_limit(own: Optimization) -> float | None:
    """The limit of one of torch's two clips, if that is all that it is given."""
    if own.clip is None or not is_torchs(own.clip.function):
        return None
    arguments = {
        key: value for key, value in own.clip.arguments.items() if (key, value) != ("norm_type", 2)
    }
    name = CLIP_LIMITS.get(own.clip.function.__name__, "")
    return arguments[name] if arguments.keys() == {name} else None


def _needs_events(recipe: Recipe) -> bool:
    names = losses_of(recipe)
    sums = [own for _, own in recipe.described(Aggregation)]
    of_metrics = any(own.terms is None and own.among == "metrics" for own in sums) or any(
        "batch" not in own.scopes or not {name for name, _ in own.terms or ()} <= {*names}
        for own in sums
    )
    counts_batches = any(
        own.cycle_position == "batches_done" and own.interval == "batch"
        for _, own in recipe.described(SchedulerStep)
        if is_one_cycle(by_key(recipe.scheduler).get(own.scheduler_key))
    )
    return (
        any(list(recipe.plan.loaders.values())[1:])  # a training loader follows another loader
        or bool(periods_of(recipe))
        or any(listener.gates for listener in recipe.listeners)
        or not all(map(_is_steady, recipe.loaders.values()))
        or any(map(_has_own_train, by_key(recipe.model).values()))
        or any(isinstance(listener.description, _NEED_EVENTS) for listener in recipe.listeners)
        or of_metrics
        or counts_batches
    )


def _has_own_train(model: Any) -> bool:
    """After validation, Lightning sets the flag `training` without calling that method."""
    return not all(is_torchs(type(module).train) for module in model.modules())


def _is_steady(loader: Any) -> bool:
    """Lightning may start it early, tell its sampler the epoch, and never run it to its end."""
    if type(loader) is not DataLoader:
        return False
    kinds = (type(sampler) for sampler in (loader.sampler, loader.batch_sampler))
    return not any(is_users(kind) or re.search("Dynamic|Epoch", kind.__name__) for kind in kinds)


def _is_automatic(recipe: Recipe, handover: Handover, has_events: bool) -> bool:
    found = list(recipe.described(Optimization))
    backward, step = (
        [own for _, own in found if test(own)]
        for test in (lambda own: own.backpropagates, lambda own: own.steps)
    )
    if len(backward) != 1 or len(step) != 1 or not is_torchs(type(recipe.optimizer)):
        return False
    held = {parameter for group in recipe.optimizer.param_groups for parameter in group["params"]}
    models = by_key(recipe.model).values()
    trainable = {one for model in models for one in model.parameters() if one.requires_grad}
    clips = [own for _, own in found if own.clip]
    shown, trained = shown_loss(recipe), trained_loss(recipe)
    return (
        not any(listener.gates or own.weight_limit or own.model_key for listener, own in found)
        and step[0].batches_per_step == 1
        and trainable <= held
        and len(clips) <= 1
        and all(clip_limit(own) is not None for own in clips)
        and (shown in (None, trained) or trained is None or (trained == "loss" and has_events))
        and not any(recipe.described(SoftUpdate))
        and _steps_as_lightning_does(recipe, handover, has_events)
        and not _own_code_minds(recipe)
    )


def _steps_as_lightning_does(recipe: Recipe, handover: Handover, has_events: bool) -> bool:
    scheduler, found = recipe.scheduler, list(recipe.described(SchedulerStep))
    if scheduler is None:
        return True
    if len(found) != 1 or found[0][0].gates or not isinstance(scheduler, LRScheduler):
        return False
    if isinstance(scheduler, ReduceLROnPlateau):  # Lightning steps it after the epoch is saved
        return not (handover.gives_optimizer or periods_of(recipe))
    return not (has_events and found[0][1].steps_on_validation and found[0][1].interval == "batch")


def _own_code_minds(recipe: Recipe) -> bool:
    """Whether it could tell that Lightning steps after `training_step`, and clears later."""
    place = next(
        index
        for index, one in enumerate(recipe.listeners)
        if isinstance(one.description, Optimization)
    )
    later = [listener.own for listener in recipe.listeners[place:] if listener.own]
    for own in running_code(recipe):
        heads = {path.partition(".")[0] for path in own.usage.paths}
        names = own.usage.names - own.methods.keys()
        follows = own in later or (own is recipe.own_runner and "on_batch_end" in own.methods)
        reads_rates = any(map(RATE_NAME.search, own.usage.texts))
        if heads & _OF_TRAINING or names & _OF_GRADIENTS or reads_rates:
            return True
        if follows and "on_batch_end" in own.methods and heads & _OF_WEIGHTS:
            return True
    return any("gradient/" in text for own in running_code(recipe) for text in own.usage.texts)
