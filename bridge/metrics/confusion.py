"""Confusion matrices: a row for each true class, a column for each predicted one.

In deterministic mode torchmetrics counts with memory for samples x classes², so NumPy does it here.
"""

from collections.abc import Sized

import numpy as np
from torch import Tensor

from bridge.base.state import Stateful, keys
from bridge.errors import UsageError
from bridge.metrics.base import IMetric
from bridge.metrics.pooling import over_all_ranks


def class_count(class_names: Sized | None, num_classes: int | None) -> int:
    """The number of classes; the names overrule the number."""
    if class_names is not None:
        return len(class_names)
    if num_classes is None:
        raise UsageError("the classes are unknown", fix="give `num_classes` or `class_names`")
    return num_classes


def _has_class_columns(values: Tensor) -> bool:
    return values.ndim > 1 and values.shape[1] > 1


def _labels(values: Tensor, classes: int, name: str) -> np.ndarray:
    """Class numbers, from themselves or from a column per class."""
    if _has_class_columns(values):
        if values.shape[1] != classes:
            raise UsageError(f"the {name} have {values.shape[1]} columns for {classes} classes")
        values = values.argmax(1)
    labels = values.detach().long().flatten().cpu().numpy()
    if ((labels < 0) | (labels >= classes)).any():
        raise UsageError(f"the {name} must be classes from 0 to {classes - 1}")
    return labels


def count_confusions(predictions: Tensor, targets: Tensor, classes: int) -> np.ndarray:
    """The matrix of one batch. Either side may be labels, or have a column per class."""
    if _has_class_columns(targets) and (targets.sum(1) != 1).any():
        raise UsageError("a confusion matrix needs one true class per sample")
    if predictions.ndim > 1 and predictions.shape[1] == 1 < classes:
        raise UsageError(f"the predictions have one column for {classes} classes")
    guessed, true = (
        _labels(predictions, classes, "predictions"),
        _labels(targets, classes, "targets"),
    )
    if len(guessed) != len(true):
        raise UsageError(f"there are {len(guessed)} predictions for {len(true)} targets")
    return np.bincount(true * classes + guessed, minlength=classes**2).reshape(classes, classes)


def row_shares(matrix: np.ndarray) -> np.ndarray:
    """Each row divided by its sum; an empty row stays 0."""
    return (matrix / matrix.sum(1, keepdims=True).clip(min=1)).astype(np.float32)


def calculate_confusion_matrix_from_arrays(
    ground_truth: np.ndarray, prediction: np.ndarray, num_classes: int
) -> np.ndarray:
    """The matrix of two label maps. True labels outside the classes, such as 255, are ignored."""
    true, guessed = ground_truth.ravel(), prediction.ravel()
    counted, edges = true < num_classes, np.arange(num_classes + 1)
    return np.histogram2d(true[counted], guessed[counted], (edges, edges))[0].astype(np.uint64)


def calculate_confusion_matrix_from_tensors(y_pred_logits: Tensor, y_true: Tensor) -> np.ndarray:
    """The matrix of scores, with the classes in dimension 1, against a label map."""
    true, guessed = y_true.numpy(force=True), y_pred_logits.argmax(1).numpy(force=True)
    return calculate_confusion_matrix_from_arrays(true, guessed, y_pred_logits.shape[1])


def calculate_tp_fp_fn(confusion_matrix: np.ndarray) -> dict[str, np.ndarray]:
    right = confusion_matrix.diagonal()
    return {
        "true_positives": right,
        "false_positives": confusion_matrix.sum(0) - right,
        "false_negatives": confusion_matrix.sum(1) - right,
    }


def calculate_jaccard(
    true_positives: np.ndarray, false_positives: np.ndarray, false_negatives: np.ndarray
) -> np.ndarray:
    """The IoU of each class; 1 for a class that is rightly absent."""
    return (true_positives + 1e-7) / (true_positives + false_positives + false_negatives + 1e-7)


def calculate_dice(
    true_positives: np.ndarray, false_positives: np.ndarray, false_negatives: np.ndarray
) -> np.ndarray:
    """The Dice score of each class; 1 for a class that is rightly absent."""
    return calculate_jaccard(2 * true_positives, false_positives, false_negatives)


class ConfusionMatrixMetric(Stateful, IMetric):
    """The counts in `conf`, or with `normalize` each row's shares."""

    _state_keys = keys("conf")
    _totalled = ("conf",)

    def __init__(
        self, num_classes: int, normalize: bool = False, compute_on_call: bool = True
    ) -> None:
        super().__init__(compute_on_call)
        self.num_classes = num_classes
        self.normalize = normalize
        self.reset()

    def reset(self) -> None:
        self.conf = np.zeros((self.num_classes, self.num_classes), dtype=np.int64)

    def update(self, predictions: Tensor, targets: Tensor) -> None:
        self.conf += count_confusions(predictions, targets, self.num_classes)

    @over_all_ranks
    def compute(self) -> np.ndarray:
        return row_shares(self.conf) if self.normalize else self.conf
