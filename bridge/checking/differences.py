"""The kept quirks and the fixes that a project can be seen to meet. See docs/differences."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from bridge.checking.findings import Code, Finding, Place
from bridge.compat.detection.clues import within
from bridge.releases import RELEASES, Release

Arguments = Mapping[str, Any]


@dataclass(frozen=True)
class Use:
    """A built-in component, a runner's `.method` or a config's section, with its arguments."""

    name: str
    arguments: Arguments
    place: Place
    places: Mapping[str, Place] = field(default_factory=dict)
    kind: str = ""
    """For a component in a config, what it is to the run: `model`, `callback`, ..."""

    supplied: Collection[str] | None = None
    """For such a component, the arguments that Catalyst adds. None if any may be added."""


@dataclass(frozen=True)
class Rule:
    """`subject` is a name, or `name:argument` where that argument must be set; `|` parts several.

    `releases` is a field of the quirk table wherever there is one, and else spans of releases.
    """

    subject: str
    releases: Collection[Release]
    cause: str
    fix: str
    when: Callable[[Arguments], bool] = lambda arguments: True
    code: Code = "kept-quirk"


def _with(quirk: str) -> frozenset[Release]:
    return frozenset(release for release in RELEASES if getattr(release.quirks, quirk, False))


def _without(quirk: str) -> frozenset[Release]:
    """The releases that have this quirk's field, and have it switched off."""
    return frozenset(release for release in RELEASES if hasattr(release.quirks, quirk)) - _with(
        quirk
    )


def _flag_wins(name: str) -> frozenset[Release]:
    return frozenset(
        release for release in _with("flag_defaults") if name in dict(release.quirks.flag_defaults)
    )


def _accumulates(arguments: Arguments) -> bool:
    steps = arguments["accumulation_steps"]
    return isinstance(steps, int) and steps > 1


def _has_several_rules(arguments: Arguments) -> bool:
    rules = ("epochs", "ignore_epochs", "loaders", "ignore_loaders", "filter_fn")
    return sum(arguments.get(rule) is not None for rule in rules) > 1


def _names_no_clip_function(arguments: Arguments) -> bool:
    params = arguments["grad_clip_params"]
    return isinstance(params, Mapping) and "func" not in params


def _saves_nothing(arguments: Arguments) -> bool:
    return not any("Checkpoint" in callback for callback in arguments["callbacks"])


def _lacks(*names: str) -> Callable[[Arguments], bool]:
    return lambda arguments: all(arguments.get(key) is None for key in (*names, "**"))


def _fixed(subject: str, releases: Collection[Release], cause: str) -> Rule:
    fix = "remove the setting to repeat a run of the real Catalyst"
    return Rule(subject, releases, cause, fix, code="changed-result")


_AS_BEFORE = "nothing, to train as before"
_ACCUMULATION = "OptimizerCallback:accumulation_steps"

RULES = (
    Rule(
        _ACCUMULATION,
        _with("accumulation_shortfall"),
        "`accumulation_steps: N` steps every N - 1 batches",
        "add 1 to step every N, or leave it to train as before",
        _accumulates,
    ),
    Rule(
        _ACCUMULATION,
        within("19.6-"),
        "accumulated losses are summed, and leftover gradients carry into the next epoch",
        f"{_AS_BEFORE}; scale the loss to average",
        _accumulates,
    ),
    Rule(
        "OptimizerCallback:grad_clip_params",
        within("19.8.5-20.12"),
        "clipping is per parameter group, which in a config is per tensor",
        _AS_BEFORE,
    ),
    Rule(
        "optimizer_params:weight_decay",
        _with("decays_by_first_group"),
        "every group gets the first one's weight decay, on top of its own",
        _AS_BEFORE,
    ),
    Rule(
        "decoupled:weight_decay",
        within("19.9.5-20.2.4") | _with("decouples_weight_decay"),
        "weight decay is applied apart from the optimizer by default",
        f"{_AS_BEFORE}; `decouple_weight_decay: false` leaves it to the optimizer",
    ),
    Rule(
        "args:seed",
        within("-21.12"),
        "the default of --seed, 42, beats the config's `seed`",
        "pass --seed",
        lambda arguments: arguments["seed"] != 42,
    ),
    Rule(
        "args:verbose|args:check",
        _flag_wins("check"),
        "the config's `verbose` and `check` lose to the defaults of their flags",
        "pass --verbose or --check",
    ),
    _fixed(
        "args:amp|args:apex|args:fp16|args:ddp|args:distributed",
        within("20.3-21.12"),
        "this setting applies; in Catalyst it lost to the default of its flag",
    ),
    Rule(
        "data_params:loaders_params",
        _without("reads_loaders_params"),
        "`loaders_params` is not applied",
        "build those loaders in the experiment",
    ),
    Rule(
        "data_params:samplers_params",
        _without("reads_samplers_params"),
        "`samplers_params` is not applied",
        "build the sampler in the experiment",
    ),
    Rule(
        "runner_params",
        _without("reads_runner_params"),
        "`runner_params` is not read",
        "set these in the runner's constructor",
    ),
    Rule(
        ".train:state_kwargs",
        _without("state_kwargs_win"),
        "`state_kwargs` lose to an argument of `train` that sets the same",
        "pass such settings to `train` itself",
    ),
    Rule(
        "MixupCallback|CutmixCallback",
        _with("ignores_own_compute_loss") | within("20.3-20.12"),
        "the inputs are mixed, but not the loss",
        "mix the loss in a callback of your own, or leave it to train as before",
    ),
    Rule(
        "EarlyStoppingCallback",
        _with("first_epoch_can_be_bad"),
        "early stopping counts the first epoch as a bad one when minimising",
        _AS_BEFORE,
        lambda arguments: arguments.get("minimize", True) is True,
    ),
    Rule(
        "OneCycleLRWithWarmup",
        within("19.10.2-"),
        "`OneCycleLRWithWarmup` counts its steps in epochs",
        _AS_BEFORE,
    ),
    Rule(
        "ControlFlowCallback:filter_fn",
        _with("filter_fn_excludes"),
        "the callback is off, not on, where `filter_fn` holds",
        _AS_BEFORE,
    ),
    Rule(
        "ControlFlowCallback|ControlFlowCallbackWrapper",
        within("20.7-"),
        "control flow follows all of its rules; Catalyst followed only the first",
        "keep only the first to repeat a run of the real Catalyst",
        _has_several_rules,
        "changed-result",
    ),
    Rule(
        "CheckpointCallback:metric_key",
        within("21.3-"),
        "without `minimize`, the metric's name decides which epoch is the best",
        "set `minimize`",
        _lacks("minimize"),
        "changed-result",
    ),
    Rule(
        ".train:logdir",
        within("21.3-21.12"),
        "without `valid_loader` and `valid_metric`, best.pth is the latest epoch, not the first",
        "pass both",
        _lacks("valid_loader", "valid_metric", "callbacks"),
        "changed-result",
    ),
    Rule(
        ".train:valid_metric",
        within("22.2-"),
        "without `minimize_valid_metric`, the metric's name decides which epoch is the best",
        "pass `minimize_valid_metric`",
        _lacks("minimize_valid_metric"),
        "changed-result",
    ),
    Rule(
        "OptimizerCallback:grad_clip_params",
        within("-20.12"),
        "`grad_clip_params` without `func` clips, which Catalyst did not do",
        "name the `func`, or add `func: null` to repeat a run of the real Catalyst",
        _names_no_clip_function,
        "changed-result",
    ),
    Rule(
        "later stage",
        _with("callback_loads_best"),
        "this stage goes on from the best epoch; without a CheckpointCallback, Catalyst began anew",
        "nothing, unless it should start from new weights",
        _saves_nothing,
        "changed-result",
    ),
    Rule(
        "later stage",
        _without("keeps_model_across_stages"),
        "this stage starts on a new model",
        "set `load_on_stage_start` on its CheckpointCallback to take over weights",
        _lacks("load_on_stage_start"),
    ),
    Rule(
        "distributed_params:opt_level",
        within("-20.12"),
        "where Apex was used, mixed precision is PyTorch's own, whatever the `opt_level`",
        "nothing, or choose with --trainer.precision",
        lambda arguments: arguments["opt_level"] != "O0",
        "changed-result",
    ),
    Rule(
        "TripletLossV2",
        within("19.6-"),
        "`TripletLossV2` is 0 for ordinary labels",
        "use another triplet loss",
    ),
    _fixed(
        "args:resume", within("20.7-21.10"), "`resume` loads the checkpoint, which Catalyst did not"
    ),
    _fixed(
        ".train:resume",
        within("21.3-21.10 22.2-"),
        "`resume` loads the checkpoint, which Catalyst did not",
    ),
    _fixed(
        ".train:load_best_on_end",
        _without("loads_best_on_end"),
        "`load_best_on_end` loads the best epoch, which Catalyst did not",
    ),
    _fixed(
        "RAdam:layerwise_params",
        within("-21.12"),
        "`RAdam` steps each parameter group by its own rate, which Catalyst did not",
    ),
    _fixed(
        "scheduler",
        _with("scheduled_a_copy"),
        "the scheduler changes the rate; Catalyst scheduled a copy of the optimizer",
    ),
    _fixed(
        "OptimizerCallback:grad_clip_fn",
        within("22.2-"),
        "gradients are clipped before each step, which Catalyst did not do",
    ),
)


def check_uses(uses: Iterable[Use], release: Release) -> Iterator[Finding]:
    rules = [rule for rule in RULES if release in rule.releases]
    subjects = [
        (rule, *subject.partition(":")) for rule in rules for subject in rule.subject.split("|")
    ]
    for use in uses:
        for rule, name, _, argument in subjects:
            is_met = name == use.name and (not argument or use.arguments.get(argument))
            if is_met and rule.when(use.arguments):
                place = use.places.get(argument, use.place)
                is_harmless = rule.fix.startswith("nothing")
                yield Finding(
                    place, "note" if is_harmless else "warning", rule.code, rule.cause, rule.fix
                )
