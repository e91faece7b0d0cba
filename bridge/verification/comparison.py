"""Comparing a migrated project's trace with the legacy one, stage by stage."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import torch

from bridge.runtime.stage import is_training_loader
from bridge.verification.pairing import ABSOLUTE, NETWORK, RELATIVE, Pairing, are_close
from bridge.verification.trace import (
    CLOCKED,
    EPOCHS,
    VALIDATION_LIMIT,
    Epoch,
    StageTrace,
    Step,
    Trace,
    Weights,
)

_INCIDENTAL = re.compile(r"/(std|mean)$|/(lr|momentum)($|[/_])|/(_base|_grad_norm|gradient)/")
START, END = (0, 0), (math.inf, 0)
AS_PLANNED = "as planned"

Moment = tuple[float, float]
"""An epoch and a batch, which put the differences of a stage in order."""


@dataclass(frozen=True)
class Difference:
    moment: Moment
    place: str
    quantity: str
    legacy: object
    migrated: object


@dataclass
class Check:
    """One quantity of one stage: a row of the table."""

    stage: str
    quantity: str
    count: int = 0
    largest: float | None = None
    first: Difference | None = None
    occasion: str = ""
    """The rehearsal that `first` is from."""

    def differ(self, moment: Moment, place: str, what: str, old: object, new: object) -> None:
        if self.first is None or moment < self.first.moment:
            self.first = Difference(moment, place, what, old, new)

    def measure(self, gap: float) -> None:
        self.largest = max(self.largest or 0.0, math.inf if math.isnan(gap) else gap)

    def is_close(self, old: float | None, new: float | None, absolute: float = ABSOLUTE) -> bool:
        if old is None or new is None:
            return old is new
        is_same = old == new or (math.isnan(old) and math.isnan(new))
        self.measure(0.0 if is_same else abs(old - new))
        return are_close(old, new, absolute)


@dataclass
class Comparison:
    unit: str = "stage"
    """What the project's stages are called. A script has trainings."""

    checks: list[Check] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def first_failed(self) -> Check | None:
        """The earliest of the first stage that differs; the table's order decides a tie.

        Another number of folds changes every loss, so that number comes before all else.
        """
        failed = [check for check in self.checks if check.first]
        counts = [check for check in failed if check.quantity == f"{self.unit}s"]
        if counts and not counts[0].occasion:
            return counts[0]
        of_stage = (check for check in failed if check.stage == failed[0].stage)
        return min(
            of_stage, key=lambda check: check.first.moment if check.first else END, default=None
        )

    def row(self, stage: str, quantity: str) -> Check:
        """A new one goes below the others of its stage."""
        for check in self.checks:
            if (check.stage, check.quantity) == (stage, quantity):
                return check
        ends = (index + 1 for index, check in enumerate(self.checks) if check.stage == stage)
        self.checks.insert(max(ends, default=len(self.checks)), check := Check(stage, quantity))
        return check

    def compare_stage_counts(self, legacy: Trace, migrated: Trace, occasion: str = "") -> None:
        counts = len(legacy.stages), len(migrated.stages)
        if counts[0] != counts[1] and not (legacy.failure or migrated.failure):
            check = self.row(stage_label(min(counts) + 1, legacy), f"{self.unit}s")
            check.count, check.occasion = check.count + 1, occasion
            check.differ(START, "at the start", f"the number of {self.unit}s", *counts)


def stage_label(number: int, legacy: Trace) -> str:
    title = legacy.stages[number - 1].title if number <= len(legacy.stages) else ""
    return f"{number} {title}".strip()


def compare(legacy: Trace, migrated: Trace, unit: str) -> Comparison:
    result = Comparison(unit, notes=[*legacy.notes, *migrated.notes])
    stages = zip(legacy.whole_stages, migrated.whole_stages, strict=False)
    for number, (old, new) in enumerate(stages, 1):
        pair = StagePair(stage_label(number, legacy), old, new, Pairing.of(old, new))
        result.checks += pair.checks()
        result.notes += pair.notes
    result.compare_stage_counts(legacy, migrated)
    return result


class StagePair:
    def __init__(self, label: str, old: StageTrace, new: StageTrace, pairing: Pairing) -> None:
        self._label, self._old, self._new, self._pairing = label, old, new, pairing
        self.notes: list[str] = []

    def checks(self) -> list[Check]:
        old, new = self._old, self._new
        checks = [
            self._parameter_names(),
            self._weights("initial weights", START, "before step 1", old.initial, new.initial),
        ]
        if not (old.trains or new.trains):
            return [*checks, self._metrics()]
        final = self._weights("final weights", END, "at the end", old.final, new.final)
        return [*checks, *self._steps(), self._metrics(), self._plan(), final]

    def _parameter_names(self) -> Check:
        pairing = self._pairing
        check = Check(self._label, "parameter names", len(pairing.weights) + len(pairing.lost))
        if pairing.lost or pairing.added:
            both = few(pairing.lost), few(pairing.added)
            check.differ(START, "before step 1", "parameter names", *both)
        for name, twin in pairing.weights.items():
            shapes = list(self._old.initial[name].shape), list(self._new.initial[twin].shape)
            if shapes[0] != shapes[1]:
                check.differ(START, "before step 1", f"the shape of {_shown(name)}", *shapes)
        return check

    def _weights(self, quantity: str, moment: Moment, place: str, *both: Weights) -> Check:
        check = Check(self._label, quantity)
        for name, twin in self._pairing.weights.items():
            weight, there = both[0].get(name), both[1].get(twin)
            if weight is None or there is None or weight.shape != there.shape or not weight.numel():
                continue
            check.count += 1
            old, new = flat(weight), flat(there)
            gaps = (old - new).abs().nan_to_num(math.inf, math.inf)
            gaps[(old == new) | (old.isnan() & new.isnan())] = 0
            check.measure(gaps.max().item())
            is_close = torch.isclose(new, old, RELATIVE, ABSOLUTE, equal_nan=True)
            if not is_close.all():
                worst = gaps.masked_fill(is_close, -1).argmax()
                what = f"{quantity} of {_shown(name)}"
                check.differ(moment, place, what, old[worst].item(), new[worst].item())
        return check

    def _epochs(self) -> Iterator[tuple[int, tuple[Epoch, Epoch]]]:
        return enumerate(zip(self._old.epochs, self._new.epochs, strict=False), 1)

    def _steps(self) -> list[Check]:
        quantities = "loss", "learning rate", "gradient norm"
        loss, rate, norm = checks = [Check(self._label, quantity) for quantity in quantities]
        step = 0
        for epoch, (first, second) in self._epochs():
            for batch, (old, new) in enumerate(zip(first.steps, second.steps, strict=False), 1):
                step += 1
                at = (epoch, batch), f"step {step} (epoch {epoch}, batch {batch})"
                self._compare_loss(loss, at, old, new)
                if old.rates or new.rates:
                    rate.count, norm.count = rate.count + 1, norm.count + 1
                    for what, *values in self._rates(old, new):
                        if not rate.is_close(values[0], values[1], absolute=0):
                            rate.differ(*at, what, *values)
                    if not norm.is_close(old.gradient_norm, new.gradient_norm):
                        norm.differ(*at, norm.quantity, old.gradient_norm, new.gradient_norm)
        if self._pairing.loss is None:
            self.notes.append(
                "the two report no loss in common, so their steps are judged by their gradients"
            )
        return checks

    def _compare_loss(self, check: Check, at: tuple[Moment, str], old: Step, new: Step) -> None:
        if self._pairing.loss and (value := getattr(old, self._pairing.loss)) is not None:
            check.count += 1
            if not check.is_close(value, there := getattr(new, self._pairing.loss)):
                check.differ(*at, "loss", value, there)

    def _rates(self, old: Step, new: Step) -> Iterator[tuple[str, float | None, float | None]]:
        """By parameter, however they are grouped; the extremes cover those outside the network."""
        migrated = {name: rate for rate, names in new.rates for name in names}
        for rate, names in old.rates:
            for name in names:
                if (twin := self._pairing.weights.get(name)) and twin in migrated:
                    yield f"learning rate of {_shown(name)}", rate, migrated[twin]
        for extreme in (min, max):
            first, second = (
                extreme((r for r, _ in step.rates), default=None) for step in (old, new)
            )
            yield "learning rate", first, second

    def _metrics(self) -> Check:
        measured = [name for name in self._old.metric_names if not CLOCKED.search(name)]
        validating = [name for name in measured if not is_training_loader(name)]
        offered = self._pairing.metrics
        # A stage without a validation loader is judged by its training loader.
        essential = [name for name in validating or measured if not _is_incidental(name, measured)]
        kind = "training" if measured and not validating else "validation"
        check = Check(self._label, f"{kind} metrics")
        for epoch, (old, new) in self._epochs():
            for name in validating or measured:
                if name in old.metrics and name in offered:
                    check.count += 1
                    values = old.metrics[name], new.metrics.get(offered[name])
                    if not check.is_close(*values):
                        place = self._after(epoch)
                        check.differ((epoch, math.inf), place, f"metric `{name}`", *values)
        missing = [name for name in essential if name not in offered]
        if validating and missing and missing == essential:
            both = few(essential), few(self._new.metric_names)
            check.differ((1, math.inf), self._after(1), "the validation metrics' names", *both)
        elif missing:
            self.notes.append(f"not compared, as the migration does not log it: {few(missing, 9)}")
        return check

    def _after(self, epoch: int) -> str:
        steps = sum(len(earlier.steps) for earlier in self._old.epochs[:epoch])
        return f"after step {steps} (end of epoch {epoch})" if steps else f"epoch {epoch}"

    def _plan(self) -> Check:
        check = Check(self._label, "length, precision")
        for epoch, (old, new) in self._epochs():
            if (counts := (len(old.steps), len(new.steps)))[0] != counts[1]:
                check.differ((epoch, min(counts) + 1), f"epoch {epoch}", "its batches", *counts)
        last = min(len(self._old.epochs), len(self._new.epochs))
        validates = any(not is_training_loader(name) for name in self._old.metric_names)
        for name in dict.fromkeys([EPOCHS, *self._old.plan, *self._new.plan]):
            if name == VALIDATION_LIMIT and not (validates or self._old.longest_period > 1):
                continue
            check.count += 1
            if (planned := (self._old.plan.get(name), self._new.plan.get(name)))[0] != planned[1]:
                check.differ((last + 1, 0), AS_PLANNED, name, *planned)
        sizes = sorted(self._old.validation_sizes), sorted(self._new.validation_sizes)
        if len(sizes[0]) == len(sizes[1]) and sizes[0] != sizes[1]:
            check.differ((last + 1, 0), AS_PLANNED, "validation", *map("; ".join, sizes))
        return check


def _shown(name: str) -> str:
    return f"`{name.removeprefix(NETWORK)}`"


def flat(weight: torch.Tensor) -> torch.Tensor:
    dense = weight.dequantize() if weight.is_quantized else weight.to_dense()
    return (torch.view_as_real(dense) if dense.is_complex() else dense).double().flatten()


def _is_incidental(name: str, others: list[str]) -> bool:
    """What Catalyst logs unasked. From 21.x `accuracy` repeats `accuracy01`."""
    return bool(_INCIDENTAL.search(name)) or f"{name}01" in others


def few(names: list[str], most: int = 3) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more if names else "none"
