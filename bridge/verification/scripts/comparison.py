"""Comparing what two scripts do between and after their trainings.

Their evaluations and predictions need not pair up, so each is looked for anywhere in the other.
"""

import math
from collections import defaultdict

import torch

from bridge.verification.comparison import Check, Comparison, few, flat, stage_label
from bridge.verification.pairing import ABSOLUTE, are_close
from bridge.verification.trace import CLOCKED, Afterwards, Origin, Trace

AFTERWARDS = "afterwards"

_LATER = (math.inf, 1)
_OF_LARGEST = 1e-4
"""A prediction near 0 is the sum of terms as large as any, each from weights that may differ."""


def compare_afterwards(result: Comparison, old: Trace, new: Trace) -> None:
    compare_weights_in_use(result, old, new, [])
    if not (old.failure or new.failure):
        _compare_evaluations(result, old.afterwards, new.afterwards)
        _compare_files(result, old.afterwards, new.afterwards)


def compare_weights_in_use(
    result: Comparison, old: Trace, new: Trace, occasions: list[str]
) -> None:
    """The port must predict with, and save, each epoch that the legacy script does."""
    first, second = old.afterwards, new.afterwards
    uses = {
        "predicts with": (first.predicted_with, second.predicted_with),
        "saves": (first.saved, second.saved),
    }
    for number in range(1, min(len(old.whole_stages), len(new.whole_stages)) + 1):
        label, has_compared = stage_label(number, old), False
        for verb, origins in uses.items():
            own, there = (_epochs(side, number) for side in origins)
            if own and there:
                check, has_compared = result.row(label, "weights in use"), True
                check.count += 1
                if not own <= there and not check.first:
                    check.occasion = "".join(occasions[number - 1 : number])
                    what = f"the checkpoint or weights that the script {verb}"
                    check.differ(_LATER, "afterwards", what, _listed(own), _listed(there))
                elif own < there:
                    result.notes.append(f"only the port also {verb} another epoch's weights")
            elif own and not new.failure:
                result.notes.append(f"not compared: only the legacy script {verb} its weights")
        left = [_epochs(side.left_in_model, number) for side in (first, second)]
        if all(left) and left[0] != left[1] and not has_compared:
            result.notes.append(
                f"training {label} leaves another epoch's weights in the port's model, "
                "though no prediction or file was seen to depend on that"
            )


def _epochs(origins: set[Origin], number: int) -> set[int]:
    return {epoch for stage, epoch in origins if stage == number}


def _listed(epochs: set[int]) -> str:
    return " and ".join(f"epoch {epoch}" for epoch in sorted(epochs))


def _compare_evaluations(result: Comparison, old: Afterwards, new: Afterwards) -> None:
    """Each value of the side that measures a metric less often is one of the other's."""
    first, second = _evaluated(old), _evaluated(new)
    for name in (name for name in first if name in second):
        check = result.row(AFTERWARDS, "evaluations")
        fewer, more = sorted((first[name], second[name]), key=len)
        for value in fewer:
            check.count += 1
            if not any(are_close(value, other) for other in more):
                shown = (few([f"{v:.9g}" for v in side[name]]) for side in (first, second))
                check.differ(_LATER, "", f"metric `{name}` of an evaluation", *shown)
    if first and not first.keys() & second.keys():
        result.notes.append(f"not compared, as no evaluation of the port logs it: {few([*first])}")


def _evaluated(script: Afterwards) -> dict[str, list[float]]:
    values = defaultdict(list)
    for epoch in (epoch for stage in script.evaluations for epoch in stage.epochs):
        for name, value in epoch.metrics.items():
            if not CLOCKED.search(name):
                values[name].append(value)
    return values


def _compare_files(result: Comparison, old: Afterwards, new: Afterwards) -> None:
    left_out = []
    for path, arrays in old.files.items():
        shared = [name for name in arrays if name in new.files.get(path, ())]
        if not shared:
            left_out.append(path)
        for name in shared:
            own, there = arrays[name], new.files[path][name]
            if path.endswith(".csv") and (rows := min(len(own), len(there))):
                own, there = own[-rows:], there[-rows:]  # a script may append to an earlier table
            what = f"`{name}` in {path}" if name else f"the numbers in {path}"
            _compare_arrays(result.row(AFTERWARDS, "saved files"), what, own, there)
    if left_out:
        note = "not compared, as the port saves no such numbers under that name"
        result.notes.append(f"{note}: {few(left_out, 9)}")


def _compare_arrays(check: Check, what: str, own: torch.Tensor, there: torch.Tensor) -> None:
    check.count += 1
    if own.shape != there.shape:
        check.differ(_LATER, "", f"the shape of {what}", list(own.shape), list(there.shape))
    elif own.numel():
        old, new = flat(own), flat(there)
        gaps = (old - new).abs().nan_to_num(math.inf, math.inf)
        gaps[(old == new) | (old.isnan() & new.isnan())] = 0
        check.measure(gaps.max().item())
        is_whole = bool((old == old.round()).all())  # classes or row numbers
        allowed = 0 if is_whole else _OF_LARGEST * old.nan_to_num(0, 0, 0).abs().max().item()
        if gaps.max() > ABSOLUTE + allowed:
            check.differ(_LATER, "", what, old[gaps.argmax()].item(), new[gaps.argmax()].item())
