"""The scores that both projects are told, epoch by epoch.

For each rule of the legacy project, its metric once improves by just enough and just in time, and
once by just too little before it gets worse. A port with another metric, direction, margin or
patience decides otherwise in one of the two.
"""

import difflib
import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from bridge.verification.origins import MOST_WEIGHTS
from bridge.verification.pairing import Pairing, have_same_values
from bridge.verification.projects import LEGACY, MIGRATED
from bridge.verification.trace import EPOCHS, Rule, StageTrace, Trace

_EPOCHS = 200
"""Beyond these and three times the longest patience, only the schedulers are stepped."""

_MIDDLE, _SPREAD, _CLEAR_GAIN = 0.5, 0.1, 1e-3
_SLACK, _LEAST_SLACK, _NEGLIGIBLE_MARGIN = 0.02, 3e-6, 1e-5


@dataclass(frozen=True)
class Scenario:
    """The scripted scores of one stage."""

    title: str
    scores: dict[str, list[float]]
    """For each time that it is measured, by the names of both projects."""

    has_gradients: bool
    """Huge gradients trigger any clipping, and zero gradients show weight decay alone."""

    pairing: Pairing = field(default_factory=Pairing)
    marked: dict[str, list[str]] = field(default_factory=dict)
    """The weights that get a watermark, by the names of each project."""

    covers_all_steps: bool = False


def count_epochs(legacy: Trace) -> int:
    patience = max((rule.patience for stage in legacy.stages for rule in stage.rules), default=0)
    return _EPOCHS + 3 * min(patience, _EPOCHS)


def plan_rehearsals(legacy: Trace, migrated: Trace, covers_all_steps: bool) -> list[list[Scenario]]:
    """From two runs that agree. Each rehearsal has a scenario for each stage."""
    if not any(stage.trains for stage in legacy.stages):
        return []
    pairs = zip(legacy.stages, migrated.stages, strict=True)
    stages = [list(_scenarios(old, new, count_epochs(legacy))) for old, new in pairs]
    rehearsals = [
        [planned[turn % len(planned)] for planned in stages]
        for turn in range(max(map(len, stages)))
    ]
    rehearsals[0] = [
        replace(scenario, covers_all_steps=covers_all_steps) for scenario in rehearsals[0]
    ]
    return rehearsals


def _scenarios(old: StageTrace, new: StageTrace, epochs: int) -> Iterator[Scenario]:
    pairing = Pairing.of(old, new)
    twins, marked = _twins(old, new, pairing), _weights_to_mark(old, pairing)
    known = [replace(rule, metric=twins[rule.metric]) for rule in old.rules if rule.metric in twins]
    # The first rehearsal must run through all epochs, so it satisfies the strictest stop.
    known.sort(key=lambda rule: (not rule.stops, rule.margin is None, rule.patience))
    aims: list[Rule | None] = [
        rule
        for index, rule in enumerate(known)
        if rule not in known[:index]
        and (
            rule.margin is not None
            or all(earlier.metric != rule.metric for earlier in known[:index])
        )
    ]
    planned = float(old.plan.get(EPOCHS, 0))
    validations = planned / max(old.longest_period, 1)
    for aim, improves in itertools.product(
        aims or [None], (True, False) if planned > 1 else [True]
    ):
        series = {name: _stalling(name, improves, epochs) for name in twins.values()}
        for rule in reversed(known):
            series[rule.metric] = _improving(rule, epochs, every=1, extra=_CLEAR_GAIN)
        title = "the scores stall"
        if aim is not None and improves:
            every = max(aim.patience, 1) if aim.patience + 1 < validations else 1
            series[aim.metric] = _improving(aim, epochs, every)
            title = f"`{aim.metric}` keeps improving"
        elif aim is not None:
            series[aim.metric] = _falling_short(aim, epochs)
            title = f"`{aim.metric}` stalls"
        scores = {name: series[twin] for name, twin in twins.items()}
        yield Scenario(title, scores, improves, pairing, marked)


def _weights_to_mark(old: StageTrace, pairing: Pairing) -> dict[str, list[str]]:
    """The largest trained weight of each of the network's parts."""
    trained = old.trained_names
    weights = {name: old.initial[name] for name in pairing.weights}
    names = [name for name, weight in weights.items() if weight.is_floating_point()]
    names = [name for name in names if name in trained] or names
    names.sort(key=lambda name: weights[name].numel(), reverse=True)
    by_part: dict[str, str] = {}
    for name in names:
        by_part.setdefault(name.split(".")[1], name)
    chosen = list(by_part.values())[:MOST_WEIGHTS]
    return {LEGACY: chosen, MIGRATED: [pairing.weights[name] for name in chosen]}


def _margin(rule: Rule, best: float) -> float:
    if rule.margin is None:
        return _CLEAR_GAIN
    return rule.margin * (abs(best) if rule.is_relative else 1)


def _slack(margin: float) -> float:
    return max(_SLACK * abs(margin), _LEAST_SLACK)


def _improving(rule: Rule, epochs: int, every: int, extra: float = 0) -> list[float]:
    """Scores that improve in the second epoch, and then once in `every` epochs."""
    sign, draws = -1 if rule.minimize else 1, random.Random(rule.metric)
    room = 0 if rule.is_relative else 2 * epochs * abs(_margin(rule, 0))
    scores = [best := _MIDDLE + room * rule.minimize]
    for turn in range(epochs - 1):
        margin = _margin(rule, best)
        if turn % every:
            scores.append(best - sign * _setback(margin, draws))
        else:
            best += sign * (margin + _slack(margin) + extra)
            scores.append(best)
    return scores


def _falling_short(rule: Rule, epochs: int) -> list[float]:
    """A negligible margin decides only whether a tie is progress, so there the scores tie."""
    sign, margin = -1 if rule.minimize else 1, _margin(rule, _MIDDLE)
    gain = margin - _slack(margin) if abs(margin) >= _NEGLIGIBLE_MARGIN else 0
    draws = random.Random(rule.metric)
    later = (_MIDDLE - sign * _setback(margin, draws) for _ in range(epochs - 2))
    return [_MIDDLE, _MIDDLE + sign * gain, *later]


def _setback(margin: float, draws: random.Random) -> float:
    return 2 * abs(margin) + _SPREAD * draws.uniform(0.1, 1)


def _stalling(name: str, starts_high: bool, epochs: int) -> list[float]:
    """In either direction, no later score beats the first two."""
    draws, first = random.Random(name), _SPREAD if starts_high else -_SPREAD
    later = (_MIDDLE + _SPREAD * draws.uniform(-0.9, 0.9) for _ in range(epochs - 2))
    return [_MIDDLE + first, _MIDDLE - first, *later]


def _twins(old: StageTrace, new: StageTrace, pairing: Pairing) -> dict[str, str]:
    """Each name to script, with the one whose scores it gets.

    A name that has no pair goes with another that had the same values.
    """
    first, second = old.metric_names, new.metric_names
    paired = {name: name for name in first if name in second} | pairing.metrics
    twins = {name: twin for twin, there in paired.items() for name in (twin, there)}
    for stage, own, others in ((old, first, list(paired)), (new, second, first)):
        for name in (metric for metric in own if metric not in twins):
            equal = [other for other in others if have_same_values(old, other, stage, name)]
            nearest = difflib.get_close_matches(name, equal, n=1, cutoff=0)
            twins[name] = twins[nearest[0]] if nearest else name
    # A score that a legacy callback adds at the epoch's end cannot be scripted in time.
    return {name: twin for name, twin in twins.items() if twin in old.scores or twin not in first}
