"""Accuracy and AUC as they were before 19.11."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from bridge.generations.v19.metrics import callbacks
from bridge.metrics import percent_accuracy
from bridge.metrics.accuracy import get_default_topk
from bridge.metrics.formulas import computes
from bridge.notices import notify


def topk_up_to(num_classes: int | None) -> list[int]:
    """1, and those of 3 and 5 that do not exceed the number of classes."""
    return get_default_topk(num_classes and num_classes + 1)


@computes("accuracy", full_marks=100, single_column_is_scores=True)
def accuracy(
    outputs: Tensor, targets: Tensor, topk: Iterable[int] = (1,), **settings: Any
) -> list[Tensor]:
    """A percentage for each k. Even a single column is read as the scores of classes."""
    if outputs.shape[1:] == (1,) and settings.get("threshold") is None:
        notify("as in this release of Catalyst, a single column of scores always predicts class 0")
        outputs = torch.zeros_like(outputs)
    return percent_accuracy.accuracy(outputs, targets, topk, **settings)


class AUCCallback(callbacks.AUCCallback):
    """Scores one column unless told of more."""

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "auc",
        class_names: Sequence[str] | None = None,
        num_classes: int = 1,
    ) -> None:
        super().__init__(input_key, output_key, prefix, class_names, num_classes)
        self.prefix = prefix
        self.auc_meters = self.meters
