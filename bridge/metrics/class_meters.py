"""Meters for classifiers."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bridge.base.state import Stateful, keys
from bridge.errors import UsageError, suggest
from bridge.metrics import inputs
from bridge.metrics.accumulative import kept
from bridge.metrics.accuracy import topk_hits
from bridge.metrics.confusion import count_confusions, row_shares
from bridge.metrics.counts import get_binary_statistics
from bridge.metrics.curves import binary_auc, binary_average_precision
from bridge.metrics.fscore import (
    damped_precision,
    damped_recall,
    f1score,
    lenient_precision,
    lenient_recall,
)
from bridge.metrics.meters import Meter
from bridge.metrics.overlap import pooled_areas


class ClassErrorMeter(Stateful, Meter):
    """The top-k error, or with `accuracy` its complement, in percent."""

    _state_keys = keys("n sum")
    _totalled = ("n", "sum")

    def __init__(self, topk: Sequence[int] = (1,), accuracy: bool = False) -> None:
        self.topk = sorted(topk)
        self.accuracy = accuracy
        self.reset()

    def reset(self) -> None:
        self.n = 0
        self.sum = dict.fromkeys(self.topk, 0)

    def add(self, output: Any, target: Any) -> None:
        scores = torch.atleast_2d(inputs.as_tensor(output).squeeze())
        hits = topk_hits(scores, inputs.as_tensor(target).to(scores.device), self.topk[-1])
        self.n += len(hits)
        for k in self.sum:
            self.sum[k] += len(hits) - int(hits[:, :k].sum())

    def value(self, k: int = -1) -> Any:
        """The value at `k`, or by default a list for all."""
        if k == -1:
            return [self.value(depth) for depth in self.topk]
        if k not in self.sum:
            raise UsageError(f"this meter does not count the top {k}", fix=suggest(k, self.sum))
        missed = self.sum[k] / self.n if self.n else math.nan
        return 100 * (1 - missed if self.accuracy else missed)


class ConfusionMeter(Stateful, Meter):
    """The confusion matrix of `k` classes, or with `normalized` each row's shares."""

    _state_keys = keys("conf")
    _totalled = ("conf",)

    def __init__(self, k: int, normalized: bool = False) -> None:
        self.k = k
        self.normalized = normalized
        self.reset()

    def reset(self) -> None:
        self.conf = np.zeros((self.k, self.k), dtype=np.int64)

    def add(self, predicted: Tensor, target: Tensor) -> None:
        self.conf += count_confusions(predicted, target, self.k)

    def value(self) -> np.ndarray:
        return row_shares(self.conf) if self.normalized else self.conf


def _scores_and_truth(output: Any, target: Any) -> tuple[Tensor, Tensor]:
    scores, truth = (inputs.widened(inputs.as_tensor(side)).flatten() for side in (output, target))
    inputs.require_same_shape(scores, truth)
    inputs.require_binary(truth)
    return scores, truth


class PrecisionRecallF1ScoreMeter(Stateful, Meter):
    """Precision, recall and F1 of one class, whose scores above `threshold` are positive."""

    _state_keys = keys("tp_fp_fn_counts")
    _totalled = ("tp_fp_fn_counts",)

    def __init__(self, threshold: float = 0.5) -> None:
        self.threshold = threshold
        self.reset()

    def reset(self) -> None:
        self.tp_fp_fn_counts: dict[str, Any] = defaultdict(int, tp=0, fp=0, fn=0)

    def add(self, output: Any, target: Any) -> None:
        scores, truth = _scores_and_truth(output, target)
        _, fp, fn, tp, _ = get_binary_statistics(scores > self.threshold, truth)
        for name, count in zip(("tp", "fp", "fn"), torch.stack([tp, fp, fn]).tolist(), strict=True):
            self.tp_fp_fn_counts[name] += count

    def value(self) -> tuple[float, float, float]:
        tp, fp, fn = (self.tp_fp_fn_counts[name] for name in ("tp", "fp", "fn"))
        both = damped_precision(tp, fp), damped_recall(tp, fn)
        return *both, f1score(*both)


class LenientPrecisionRecallMeter(PrecisionRecallF1ScoreMeter):
    """Takes soft targets too, and scores 1 where there is nothing to count."""

    def add(self, output: Any, target: Any) -> None:
        scores, truth = (inputs.widened(inputs.as_tensor(side)) for side in (output, target))
        shared, predicted, true = pooled_areas(scores, truth, self.threshold, None)
        for name, count in {"tp": shared, "fp": predicted - shared, "fn": true - shared}.items():
            self.tp_fp_fn_counts[name] += count

    def value(self) -> tuple[float, float, float]:
        tp, fp, fn = (self.tp_fp_fn_counts[name] for name in ("tp", "fp", "fn"))
        precision, recall = lenient_precision(tp, fp), lenient_recall(tp, fn)
        return float(precision), float(recall), float(f1score(precision, recall))


class AUCMeter(Stateful, Meter):
    """The ROC area of one class, and its curve. Of nothing, the number 0.5."""

    _state_keys = keys(scores="_scores", targets="_targets")
    _totalled = ("_scores", "_targets")

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._scores = [torch.zeros(0, dtype=torch.float64)]
        self._targets = [torch.zeros(0, dtype=torch.int64)]

    @property
    def scores(self) -> np.ndarray:
        return torch.cat(self._scores).numpy()

    @property
    def targets(self) -> np.ndarray:
        return torch.cat(self._targets).numpy()

    def add(self, output: Any, target: Any) -> None:
        scores, truth = _scores_and_truth(output, target)
        self._scores.append(kept(scores))
        self._targets.append(kept(truth))

    def value(self) -> Any:
        scores = torch.cat(self._scores)
        return binary_auc(scores, torch.cat(self._targets)) if len(scores) else 0.5


class APMeter(Stateful, Meter):
    """The average precision of each column. Of nothing, the number 0."""

    _state_keys = keys(batches="_batches")
    _totalled = ("_batches",)

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._batches: list[tuple[Tensor, Tensor, Tensor]] = []

    def add(self, output: Any, target: Any, weight: Any = None) -> None:
        scores, truth, weights, _ = inputs.process_multilabel_components(output, target, weight)
        inputs.require_same_shape(scores, truth)
        weights = torch.ones(len(truth)) if weights is None else weights
        self._batches.append((kept(scores.float()), kept(truth), kept(weights.float())))

    def value(self) -> Any:
        if not self._batches:
            return 0
        return binary_average_precision(*map(torch.cat, zip(*self._batches, strict=True)))


class mAPMeter(Meter):
    """The mean of the columns' average precisions."""

    def __init__(self) -> None:
        self.apmeter = APMeter()

    def reset(self) -> None:
        self.apmeter.reset()

    def add(self, output: Any, target: Any, weight: Any = None) -> None:
        self.apmeter.add(output, target, weight)

    def value(self) -> Tensor:
        return torch.as_tensor(self.apmeter.value(), dtype=torch.float32).mean()
