"""Accuracy before 20.08: with an activation and a threshold of its own, and at first in percent.

It is written out for the reasons given in `accuracy`.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from bridge.metrics.accuracy import agreement, topk_accuracy
from bridge.metrics.formulas import computes
from bridge.notices import notify
from bridge.utils.activations import get_activation_fn


@computes("accuracy", full_marks=100)
def accuracy(
    outputs: Tensor,
    targets: Tensor,
    topk: Iterable[int] = (1,),
    threshold: float | None = None,
    activation: str | None = None,
) -> list[Tensor]:
    """A percentage for each k. For targets with a column per label, one fraction of elements."""
    return accuracy_out_of(100.0, outputs, targets, topk, threshold, activation)


def accuracy_out_of(
    full_marks: float,
    outputs: Tensor,
    targets: Tensor,
    topk: Iterable[int],
    threshold: float | None,
    activation: str | None,
) -> list[Tensor]:
    scores = get_activation_fn(activation)(outputs) if activation else outputs
    is_multilabel = targets.ndim > 1 and targets.shape[1] > 1
    if threshold == 0 and (is_multilabel or scores.numel() == len(scores)):
        notify("accuracy applies `threshold=0`; Catalyst ignored it, so its values differ")
        scores = (scores > 0).long()
    elif threshold:
        scores = (scores > threshold).long()
    if not is_multilabel:
        return topk_accuracy(scores, targets, topk, full_marks)
    if scores.is_floating_point() and scores.frac().any():
        notify(
            "without `threshold`, multi-label accuracy cuts the scores to whole numbers, as in "
            "Catalyst, which makes it meaningless; set `threshold` and `activation`"
        )
    return [agreement(scores, targets)]


def average_accuracy(outputs: Sequence[Any], targets: Sequence[Any], k: int = 10) -> float:
    """The average precision of the first k guesses against the right answers; repeats miss."""
    guesses = list(outputs[:k])
    ranks = [
        place + 1
        for place, guess in enumerate(guesses)
        if guess in targets and guess not in guesses[:place]
    ]
    precisions = [found / rank for found, rank in enumerate(ranks, start=1)]
    return sum(precisions) / min(len(targets), k) if precisions else 0.0


@computes("mrr_of_label")
def mean_average_accuracy(
    outputs: Tensor, targets: Tensor, topk: Iterable[int] = (1,)
) -> list[float]:
    """For each k, the mean of 1 / the rank of a row's label, which counts 0 beyond k."""
    if targets.ndim > 1:
        notify("MAP@k is 0, as in Catalyst, unless the targets are a vector of labels")
        return [np.float64(0) for _ in topk]
    guesses = outputs.topk(min(max(topk), outputs.shape[1])).indices
    credit = (guesses == targets[:, None]).cpu().numpy() / np.arange(1, guesses.shape[1] + 1)
    return [credit[:, :k].sum(1).mean() for k in topk]
