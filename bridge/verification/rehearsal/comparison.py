"""Comparing the two projects' traces of a rehearsal."""

import math
from collections.abc import Iterator
from pathlib import PurePath

from bridge.verification.comparison import START, Check, Comparison, StagePair, stage_label
from bridge.verification.pairing import are_close
from bridge.verification.rehearsal.scenarios import Scenario
from bridge.verification.scripts.comparison import compare_weights_in_use
from bridge.verification.trace import EPOCHS, Epoch, RateChange, StageTrace, Step, Trace

_ROUNDING = 1.5e-7
"""Of the weights' size: equal updates in float32 may differ by this."""


def add_rehearsal(result: Comparison, scenarios: list[Scenario], old: Trace, new: Trace) -> None:
    """Every rehearsal adds to the same rows."""
    occasions = [f"in a rehearsal where {scenario.title}" for scenario in scenarios]
    stages = zip(scenarios, old.whole_stages, new.whole_stages, strict=False)
    for number, (scenario, first, second) in enumerate(stages, 1):
        pair = _RehearsedPair(stage_label(number, old), first, second, scenario.pairing)
        pair.compare(result, occasions[number - 1])
        result.notes += pair.notes
    result.compare_stage_counts(old, new, "in a rehearsal")
    compare_weights_in_use(result, old, new, occasions)


class _RehearsedPair(StagePair):
    def compare(self, result: Comparison, occasion: str) -> None:
        parts = {"first weights' epoch": self._start} if self._has_origin else {}
        if self._old.trains or self._new.trains:
            parts |= {
                "later losses": self._losses,
                "whole schedule": self._schedule,
                "clipping, decay": self._updates,
                "last epoch": self._stop,
                "kept checkpoints": self._checkpoints,
            }
        for quantity, part in parts.items():
            check = result.row(self._label, quantity)
            check.occasion = check.occasion if check.first else occasion
            part(check)

    @property
    def _has_origin(self) -> bool:
        return bool(self._old.starts_from or self._new.starts_from)

    def _start(self, check: Check) -> None:
        check.count += 1
        origins = self._old.starts_from, self._new.starts_from
        if origins[0] != origins[1]:
            shown = (origin and f"epoch {origin[1]} of stage {origin[0]}" for origin in origins)
            check.differ(START, "before step 1", "the weights that it starts from", *shown)

    def _losses(self, check: Check) -> None:
        for at, old, new in self._rehearsed_steps():
            self._compare_loss(check, at, old, new)

    def _schedule(self, check: Check) -> None:
        for at, old, new in self._rehearsed_steps():
            check.count += 1
            for what, *values in self._rates(old, new) if old.rates or new.rates else ():
                if not check.is_close(values[0], values[1], absolute=0):
                    check.differ(*at, what, *values)
        check.count += sum(epoch.skipped_batches for epoch in self._old.epochs)
        if _sets_rates_by_hand(self._old) or _sets_rates_by_hand(self._new):
            self.notes.append(
                f"stage {self._label} changes its rate between batches without a scheduler, "
                "so only --full compares it at every step"
            )
            return
        for moment, first, second in _side_by_side(self._old, self._new):
            for rates in ((first.lowest, second.lowest), (first.highest, second.highest)):
                if not check.is_close(*rates, absolute=0):
                    check.differ(moment, _place(*moment), "learning rate", *rates)

    def _updates(self, check: Check) -> None:
        for at, old, new in self._rehearsed_steps():
            check.count += 1
            if not are_close(old.gradient_norm, new.gradient_norm, absolute=0):
                norms = old.gradient_norm, new.gradient_norm
                check.differ(*at, "the norm of huge gradients after clipping", *norms)
            if not are_close(old.movement, new.movement, _ROUNDING):
                what = "the size of the update, as a share of the weights"
                check.differ(*at, what, old.movement, new.movement)

    def _rehearsed_steps(self) -> Iterator[tuple[tuple[tuple[int, int], str], Step, Step]]:
        for epoch, (first, second) in self._epochs():
            for index, steps in enumerate(zip(first.steps, second.steps, strict=False)):
                batch = index + 1 + first.skipped_batches * (index >= len(first.steps) // 2)
                yield ((epoch, batch), _place(epoch, batch)), *steps

    def _stop(self, check: Check) -> None:
        check.count += 1
        old, new = self._old.plan.get(EPOCHS), self._new.plan.get(EPOCHS)
        ran = len(self._old.epochs), len(self._new.epochs)
        if old != new:
            check.differ((min(ran) + 1, 0), f"after epoch {min(ran)}", "the last epoch", old, new)
        elif old != ran[0]:
            self.notes.append(
                f"stage {self._label} was rehearsed for {ran[0]} epochs; "
                "for the rest, only its schedulers were stepped"
            )

    def _checkpoints(self, check: Check) -> None:
        """The epoch that has just run may be there for a resume, on one side only."""
        numbered = enumerate(self._old.epochs, 1)
        ranks = any(set(epoch.kept.values()) - {number} for number, epoch in numbered)
        for epoch, (old, new) in self._epochs():
            if not old.kept:
                continue
            check.count += 1
            first, second = set(old.kept.values()), set(new.kept.values())
            best, best_there = _named_best(old), _named_best(new)
            if ranks or (best and len(self._old.epochs) > 1):
                is_same = first - {epoch} == second - {epoch} and best <= (best_there or second)
            else:
                is_same = first <= second
            if not is_same:
                at = (epoch, math.inf), f"end of epoch {epoch}"
                check.differ(*at, "the kept checkpoints", _listed(old), _listed(new))


def _place(epoch: float, batch: float) -> str:
    return f"epoch {epoch}, batch {batch}"


def _sets_rates_by_hand(stage: StageTrace) -> bool:
    """Whether the rate changes within an epoch without a scheduler that could be stepped."""
    return not stage.schedules_batches and any(
        len({max(rate for rate, _ in step.rates) for step in epoch.steps if step.rates}) > 1
        for epoch in stage.epochs
        if epoch.skipped_batches
    )


def _side_by_side(
    old: StageTrace, new: StageTrace
) -> Iterator[tuple[tuple[int, int], RateChange, RateChange]]:
    """The rates in force at each change of either, while both train."""
    changes = [{change[:2]: change for change in stage.skipped_rates} for stage in (old, new)]
    end = math.inf if len(old.epochs) == len(new.epochs) else min(len(old.epochs), len(new.epochs))
    first = second = None
    for moment in sorted(changes[0].keys() | changes[1].keys()):
        first, second = changes[0].get(moment, first), changes[1].get(moment, second)
        if first and second and moment[0] <= end:
            yield moment, first, second


def _named_best(epoch: Epoch) -> set[int]:
    return {number for path, number in epoch.kept.items() if "best" in PurePath(path).name}


def _listed(epoch: Epoch) -> str:
    files = sorted({(number, PurePath(path).name) for path, number in epoch.kept.items()})
    return ", ".join(f"{name} (epoch {number})" for number, name in files) or "none"
