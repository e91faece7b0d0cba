"""The kept quirks and the fixes that a project can be seen to meet. See docs/differences."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from bridge.checking.findings import Code, Finding, Place
from bridge.compat.detection.clues import within
from bridge.compat.releases import Release

COMPUTED = object()
"""The value of an argument that only a run would know."""

Arguments = Mapping[str, Any]


@dataclass(frozen=True)
class Use:
    """A built-in component, a runner's `.method` or a config's section, with its arguments."""

    name: str
    arguments: Arguments
    place: Place
    places: Mapping[str, Place] = field(default_factory=dict)


@dataclass(frozen=True)
class Rule:
    """`subject` is a name, or `name:argument` where that argument must be set; `|` parts several."""

    subject: str
    releases: str
    cause: str
    fix: str
    when: Callable[[Arguments], bool] = lambda arguments: True
    code: Code = "kept-quirk"


def _accumulates(arguments: Arguments) -> bool:
    steps = arguments["accumulation_steps"]
    return isinstance(steps, int) and steps > 1


def _lacks(*names: str) -> Callable[[Arguments], bool]:
    return lambda arguments: all(arguments.get(it) is None for it in (*names, "**"))


def _fixed(subject: str, releases: str, cause: str) -> Rule:
    fix = "remove the setting to repeat a run of the real Catalyst"
    return Rule(subject, releases, cause, fix, code="changed-result")


_AS_BEFORE = "nothing, to train as before"
_ACCUMULATION = "OptimizerCallback:accumulation_steps"

RULES = (
    Rule(
        _ACCUMULATION,
        "-20.4.1",
        "`accumulation_steps: N` steps every N - 1 batches",
        f"{_AS_BEFORE}; add 1 to step every N",
        _accumulates,
    ),
    Rule(
        _ACCUMULATION,
        "19.6-",
        "accumulated losses are summed, and leftover gradients carry into the next epoch",
        f"{_AS_BEFORE}; scale the loss to average",
        _accumulates,
    ),
    Rule(
        "OptimizerCallback:grad_clip_params",
        "19.8.5-20.12",
        "clipping is per parameter group, which in a config is per tensor",
        _AS_BEFORE,
    ),
    Rule(
        "optimizer_params:weight_decay",
        "-19.8.1",
        "every group gets the first one's weight decay, on top of its own",
        _AS_BEFORE,
    ),
    Rule(
        "optimizer_params:weight_decay",
        "19.9.5-20.11",
        "weight decay is applied apart from the optimizer by default",
        f"{_AS_BEFORE}; `decouple_weight_decay: false` leaves it to the optimizer",
    ),
    Rule(
        "args:seed",
        "-21.12",
        "the default of --seed, 42, beats the config's `seed`",
        "pass --seed",
        lambda arguments: arguments["seed"] != 42,
    ),
    Rule(
        "args:verbose|args:check",
        "-19.11.6",
        "the config's `verbose` and `check` lose to the defaults of their flags",
        "pass --verbose or --check",
    ),
    Rule(
        "args:amp|args:apex|args:fp16|args:ddp",
        "21.3-21.12",
        "this setting loses to the default of its flag",
        "pass it as a flag",
    ),
    Rule(
        "data_params:loaders_params",
        "-19.9.5",
        "`loaders_params` is not applied",
        "build those loaders in the experiment",
    ),
    Rule(
        "data_params:samplers_params",
        "-19.12.1",
        "`samplers_params` is not applied",
        "build the sampler in the experiment",
    ),
    Rule(
        "runner_params",
        "-19.11.6",
        "`runner_params` is not read",
        "set these in the runner's constructor",
    ),
    Rule(
        ".train:state_kwargs",
        "-19.7.3",
        "`state_kwargs` lose to the other arguments of `train`",
        "pass such settings to `train` itself",
    ),
    Rule(
        "MixupCallback|CutmixCallback",
        "19.12.3-20.1.1 20.3-20.12",
        "the inputs are mixed, but not the loss",
        f"{_AS_BEFORE}; mix the loss in a callback of your own",
    ),
    Rule(
        "EarlyStoppingCallback",
        "-20.6",
        "early stopping counts the first epoch as a bad one when minimising",
        _AS_BEFORE,
        lambda arguments: arguments.get("minimize", True) is True,
    ),
    Rule(
        "OneCycleLRWithWarmup",
        "19.10.2-",
        "`OneCycleLRWithWarmup` counts its steps in epochs",
        _AS_BEFORE,
    ),
    Rule(
        "ControlFlowCallback:filter_fn",
        "20.7-20.7",
        "the callback is off, not on, where `filter_fn` holds",
        _AS_BEFORE,
    ),
    Rule(
        "ControlFlowCallback|ControlFlowCallbackWrapper",
        "20.7-",
        "control flow gates only loader and batch events, and by the first rule given",
        "give one rule, or a `filter_fn`",
    ),
    Rule(
        "CheckpointCallback:metric_key",
        "21.3-21.12",
        "without `minimize`, numbered files keep the lowest score and best.pth the highest",
        "set `minimize`",
        _lacks("minimize"),
    ),
    Rule(
        ".train:logdir",
        "21.3-21.12",
        "without `valid_loader` and `valid_metric`, best.pth stays the first epoch",
        "pass both",
        _lacks("valid_loader", "valid_metric", "callbacks"),
    ),
    Rule(
        ".train:load_best_on_end",
        "21.3-21.10",
        "`load_best_on_end` does nothing",
        "load best.pth yourself",
    ),
    Rule(
        ".train:valid_metric",
        "22.2-",
        "without `minimize_valid_metric`, the last epoch is kept, not the best",
        "pass `minimize_valid_metric`",
        _lacks("minimize_valid_metric"),
    ),
    Rule(
        "RAdam|Ralamb",
        "19.6-",
        "parameter groups share one step size (RAdam) or their betas (Ralamb)",
        _AS_BEFORE,
    ),
    Rule(
        "TripletLossV2",
        "19.6-",
        "`TripletLossV2` is 0 for ordinary labels",
        "use another triplet loss",
    ),
    _fixed("args:resume", "20.7-21.10", "`resume` loads the checkpoint, which Catalyst did not"),
    _fixed(
        ".train:resume", "21.3-21.10 22.2-", "`resume` loads the checkpoint, which Catalyst did not"
    ),
    _fixed(
        "scheduler:_target_",
        "21.6-21.7",
        "the scheduler changes the rate; Catalyst scheduled a copy of the optimizer",
    ),
    _fixed(
        "OptimizerCallback:grad_clip_fn",
        "22.2-",
        "gradients are clipped before each step, which Catalyst did not do",
    ),
)


def check_uses(uses: Iterable[Use], release: Release) -> Iterator[Finding]:
    rules = [it for it in RULES if release in within(it.releases)]
    subjects = [(rule, *it.partition(":")) for rule in rules for it in rule.subject.split("|")]
    for use in uses:
        for rule, name, _, argument in subjects:
            is_met = name == use.name and (not argument or use.arguments.get(argument))
            if is_met and rule.when(use.arguments):
                place = use.places.get(argument, use.place)
                is_harmless = rule.fix == _AS_BEFORE
                yield Finding(
                    place, "note" if is_harmless else "warning", rule.code, rule.cause, rule.fix
                )
