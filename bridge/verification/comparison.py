"""Comparing a migrated project's trace with the legacy one, stage by stage."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import torch

from bridge.runtime.stage import is_training_loader
from bridge.verification.trace import Epoch, StageTrace, Step, Trace, Weights
from bridge.verification.tracers import CLOCKED, EPOCHS

RELATIVE, ABSOLUTE = 1e-5, 1e-6

_NETWORK = "model."
_INCIDENTAL = re.compile(r"/(std|mean)$|/(lr|momentum)($|[/_])|/(_base|_grad_norm|gradient)/")
START, _END = (0, 0), (math.inf, 0)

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
        return is_same or (math.isfinite(old) and abs(old - new) <= absolute + RELATIVE * abs(old))


@dataclass
class Comparison:
    checks: list[Check] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def first_failed(self) -> Check | None:
        """The earliest of the first stage that differs; the table's order decides a tie."""
        failed = [check for check in self.checks if check.first]
        of_stage = (check for check in failed if check.stage == failed[0].stage)
        return min(
            of_stage, key=lambda check: check.first.moment if check.first else _END, default=None
        )

    def row(self, stage: str, quantity: str) -> Check:
        """A new one goes below the others of its stage."""
        for check in self.checks:
            if (check.stage, check.quantity) == (stage, quantity):
                return check
        ends = (index + 1 for index, check in enumerate(self.checks) if check.stage == stage)
        self.checks.insert(max(ends, default=len(self.checks)), check := Check(stage, quantity))
        return check

    def compare_stage_counts(self, legacy: Trace, migrated: Trace) -> None:
        if (counts := (len(legacy.stages), len(migrated.stages)))[0] != counts[1]:
            check = self.row(stage_label(min(counts) + 1, legacy), "stages")
            check.count += 1
            check.differ(START, "at the start", "the number of stages", *counts)


def stage_label(number: int, legacy: Trace) -> str:
    title = legacy.stages[number - 1].title if number <= len(legacy.stages) else ""
    return f"{number} {title}".strip()


def compare(legacy: Trace, migrated: Trace) -> Comparison:
    result = Comparison(notes=[*legacy.notes, *migrated.notes])
    for number, (old, new) in enumerate(zip(legacy.stages, migrated.stages, strict=False), 1):
        pair = StagePair(stage_label(number, legacy), old, new)
        result.checks += pair.checks()
        result.notes += pair.notes
    result.compare_stage_counts(legacy, migrated)
    return result


class StagePair:
    def __init__(self, label: str, old: StageTrace, new: StageTrace) -> None:
        self._label, self._old, self._new = label, old, new
        self._names = _within(old.initial, _NETWORK).keys()
        self._prefix = self._find_network()
        self.notes: list[str] = []

    def _find_network(self) -> str:
        """The attribute of the migrated module that holds most of the legacy network's names."""
        children = (name.partition(".")[0] + "." for name in self._new.initial)
        candidates = dict.fromkeys([_NETWORK, "", *children])
        return max(
            candidates, key=lambda prefix: len(self._names & _within(self._new.initial, prefix))
        )

    def checks(self) -> list[Check]:
        old, new = self._old, self._new
        checks = [
            self._parameter_names(),
            self._weights("initial weights", START, "before step 1", old.initial, new.initial),
        ]
        if not (old.trains or new.trains):
            return [*checks, self._metrics()]
        final = self._weights("final weights", _END, "at the end", old.final, new.final)
        return [*checks, *self._steps(), self._metrics(), self._plan(), final]

    def _parameter_names(self) -> Check:
        check = Check(self._label, "parameter names", count=len(self._names))
        old, new = _within(self._old.initial, _NETWORK), _within(self._new.initial, self._prefix)
        lost, added = ([key for key in a if key not in b] for a, b in ((old, new), (new, old)))
        if lost or added:
            check.differ(START, "before step 1", "parameter names", _few(lost), _few(added))
        for name in old:
            if name in new and old[name].shape != new[name].shape:
                shapes = list(old[name].shape), list(new[name].shape)
                check.differ(START, "before step 1", f"the shape of `{name}`", *shapes)
        return check

    def _weights(self, quantity: str, moment: Moment, place: str, *both: Weights) -> Check:
        check, migrated = Check(self._label, quantity), _within(both[1], self._prefix)
        for name, weight in _within(both[0], _NETWORK).items():
            if name not in migrated or weight.shape != migrated[name].shape or not weight.numel():
                continue
            check.count += 1
            old, new = _flat(weight), _flat(migrated[name])
            gaps = (old - new).abs().nan_to_num(math.inf, math.inf)
            gaps[(old == new) | (old.isnan() & new.isnan())] = 0
            check.measure(gaps.max().item())
            is_close = torch.isclose(new, old, RELATIVE, ABSOLUTE, equal_nan=True)
            if not is_close.all():
                worst = gaps.masked_fill(is_close, -1).argmax()
                what = f"{quantity} of `{name}`"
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
                if old.loss is not None:
                    loss.count += 1
                    if not loss.is_close(old.loss, new.loss):
                        loss.differ(*at, loss.quantity, old.loss, new.loss)
                if old.rates or new.rates:
                    rate.count, norm.count = rate.count + 1, norm.count + 1
                    for what, *values in self._rates(old, new):
                        if not rate.is_close(values[0], values[1], absolute=0):
                            rate.differ(*at, what, *values)
                    if not norm.is_close(old.gradient_norm, new.gradient_norm):
                        norm.differ(*at, norm.quantity, old.gradient_norm, new.gradient_norm)
        return checks

    def _rates(self, old: Step, new: Step) -> Iterator[tuple[str, float | None, float | None]]:
        """By parameter, however they are grouped; the extremes cover those outside the network."""
        migrated = {name: rate for rate, names in new.rates for name in names}
        for rate, names in old.rates:
            for name in (name.removeprefix(_NETWORK) for name in names if name):
                if self._prefix + name in migrated:
                    yield f"learning rate of `{name}`", rate, migrated[self._prefix + name]
        for extreme in (min, max):
            first, second = (
                extreme((r for r, _ in step.rates), default=None) for step in (old, new)
            )
            yield "learning rate", first, second

    def _metrics(self) -> Check:
        names = dict.fromkeys(name for epoch in self._old.epochs for name in epoch.metrics)
        measured = [name for name in names if not CLOCKED.search(name)]
        validating = [name for name in measured if not is_training_loader(name)]
        offered = dict.fromkeys(name for epoch in self._new.epochs for name in epoch.metrics)
        # A stage without a validation loader is judged by its training loader.
        essential = [name for name in validating or measured if not _is_incidental(name, measured)]
        kind = "training" if measured and not validating else "validation"
        check = Check(self._label, f"{kind} metrics")
        for epoch, (old, new) in self._epochs():
            for name in validating or measured:
                if name in old.metrics and name in offered:
                    check.count += 1
                    values = old.metrics[name], new.metrics.get(name)
                    if not check.is_close(*values):
                        place = self._after(epoch)
                        check.differ((epoch, math.inf), place, f"metric `{name}`", *values)
        missing = [name for name in essential if name not in offered]
        if validating and missing and missing == essential:
            both = _few(essential), _few(list(offered))
            check.differ((1, math.inf), self._after(1), "the validation metrics' names", *both)
        elif missing:
            self.notes.append(f"not compared, as the migration does not log it: {_few(missing, 9)}")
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
        for name in dict.fromkeys([EPOCHS, *self._old.plan, *self._new.plan]):
            check.count += 1
            if (planned := (self._old.plan.get(name), self._new.plan.get(name)))[0] != planned[1]:
                check.differ((last + 1, 0), "as planned", name, *planned)
        sizes = sorted(self._old.validation_sizes), sorted(self._new.validation_sizes)
        if len(sizes[0]) == len(sizes[1]) and sizes[0] != sizes[1]:
            check.differ((last + 1, 0), "as planned", "validation", *map("; ".join, sizes))
        return check


def _within(weights: Weights, prefix: str) -> Weights:
    return {
        name.removeprefix(prefix): weight
        for name, weight in weights.items()
        if name.startswith(prefix)
    }


def _flat(weight: torch.Tensor) -> torch.Tensor:
    dense = weight.dequantize() if weight.is_quantized else weight.to_dense()
    return (torch.view_as_real(dense) if dense.is_complex() else dense).double().flatten()


def _is_incidental(name: str, others: list[str]) -> bool:
    """What Catalyst logs unasked. From 21.x `accuracy` repeats `accuracy01`."""
    return bool(_INCIDENTAL.search(name)) or f"{name}01" in others


def _few(names: list[str], most: int = 3) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more if names else "none"
