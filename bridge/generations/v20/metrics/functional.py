"""The metric functions whose signatures or results in 20.x are not those of 22.x."""

from collections.abc import Iterable, Sequence

import numpy as np
from torch import Tensor

from bridge.metrics import accuracy as top
from bridge.metrics import class_meters, confusion, counts, inputs, overlap, ranking
from bridge.metrics.formulas import computes
from bridge.metrics.percent_accuracy import accuracy_out_of
from bridge.utils.activations import get_activation_fn

_GAINS = {"pow_rank": "exp_rank", "rank": "linear_rank"}


@computes("accuracy")
def accuracy(
    outputs: Tensor, targets: Tensor, topk: Iterable[int] = (1,), activation: str | None = None
) -> list[Tensor]:
    scores = get_activation_fn(activation)(outputs) if activation else outputs
    return top.topk_accuracy(scores, targets, topk, 1.0)


@computes("accuracy")
def thresholded_accuracy(
    outputs: Tensor,
    targets: Tensor,
    topk: Iterable[int] = (1,),
    threshold: float | None = None,
    activation: str | None = None,
) -> list[Tensor]:
    """A fraction for each k. For targets with a column per label, one fraction of elements."""
    return accuracy_out_of(1.0, outputs, targets, topk, threshold, activation)


@computes("multilabel_accuracy")
def multi_label_accuracy(
    outputs: Tensor, targets: Tensor, threshold: float | Tensor, activation: str | None = None
) -> Tensor:
    scores = get_activation_fn(activation)(inputs.as_columns(outputs, "outputs"))
    return top.multilabel_accuracy(scores, targets, threshold)


@computes("dice", by_channel=True)
def dice(
    outputs: Tensor,
    targets: Tensor,
    class_dim: int = 1,
    threshold: float | None = None,
    eps: float = 1e-7,
) -> Tensor:
    """Dice of each channel."""
    return overlap.dice(outputs, targets, class_dim, threshold, eps=eps)


@computes("iou", by_channel=True)
def iou(
    outputs: Tensor,
    targets: Tensor,
    class_dim: int = 1,
    threshold: float | None = None,
    eps: float = 1e-7,
) -> Tensor:
    """IoU of each channel."""
    return overlap.iou(outputs, targets, class_dim, threshold, eps=eps)


def counts_with_tp_first(predictions: Tensor, targets: Tensor) -> tuple[Tensor, ...]:
    tn, fp, fn, tp, support = counts.get_binary_statistics(predictions, targets)
    return tp, fp, tn, fn, support


def calculate_confusion_matrix_from_arrays(
    predictions: np.ndarray, labels: np.ndarray, num_classes: int
) -> np.ndarray:
    return confusion.calculate_confusion_matrix_from_arrays(labels, predictions, num_classes)


def mrr_of_rows(outputs: Tensor, targets: Tensor, k: int = 100) -> Tensor:
    return ranking.reciprocal_rank(outputs, targets, k)


def avg_precision_at(outputs: Tensor, targets: Tensor, k: int = 10) -> Tensor:
    return ranking.average_precision(outputs, targets, k)


def mean_avg_precision(outputs: Tensor, targets: Tensor, top_k: Iterable[int]) -> tuple[float, ...]:
    return tuple(mean.item() for mean in ranking.mean_average_precision(outputs, targets, top_k))


def dcg_of_rows(
    outputs: Tensor, targets: Tensor, k: int = 10, gain_function: str = "pow_rank"
) -> Tensor:
    return ranking.dcg(outputs, targets, _GAINS.get(gain_function, gain_function))[:, :k].sum(1)


def ndcg_of_rows(
    outputs: Tensor, targets: Tensor, top_k: Iterable[int], gain_function: str = "pow_rank"
) -> tuple[Tensor, ...]:
    gains = _GAINS.get(gain_function, gain_function)
    return tuple(ranking.ndcg_of_rows(outputs, targets, top_k, gains))


class ClassErrorMeter(class_meters.ClassErrorMeter):
    def __init__(self, topk: Sequence[int] | None = None, accuracy: bool = False) -> None:
        super().__init__(topk or (1,), accuracy)
