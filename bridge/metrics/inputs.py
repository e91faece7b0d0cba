"""Bringing predictions and targets into the shapes that the formulas expect."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from bridge.errors import UsageError
from bridge.notices import notify


def as_tensor(values: Any) -> Tensor:
    """A tensor as it is; anything else by way of NumPy, so that floats keep 64 bits."""
    return values if isinstance(values, Tensor) else torch.from_numpy(np.array(values))


def as_columns(values: Any, name: str) -> Tensor:
    """A matrix with a row per sample; a vector becomes its only column."""
    matrix = as_tensor(values)
    if matrix.ndim not in (1, 2):
        raise UsageError(
            f"`{name}` must have a row per sample and a column per class, "
            f"but has shape {tuple(matrix.shape)}"
        )
    return matrix.unsqueeze(1) if matrix.ndim == 1 else matrix


def widened(values: Tensor) -> Tensor:
    """Detached, and in 32 bits if it was in 16, where sums overflow and NumPy may have no type."""
    values = values.detach()
    return values.float() if values.dtype in (torch.float16, torch.bfloat16) else values


def has_other_than_binary(values: Tensor) -> Tensor:
    return ((values != 0) & (values != 1)).any()


def require_binary(targets: Tensor) -> None:
    if has_other_than_binary(targets):
        raise UsageError("this metric needs targets that are all 0 or 1")


def require_same_shape(outputs: Tensor, targets: Tensor) -> None:
    if outputs.shape != targets.shape:
        raise UsageError(
            f"the predictions have shape {tuple(outputs.shape)}, but the targets "
            f"{tuple(targets.shape)}; this metric needs them equal"
        )


def check_consistent_length(*tensors: Tensor) -> None:
    """Raise unless all matrices have equally many cells."""
    if len({tensor.shape[0] * tensor.shape[1] for tensor in tensors}) > 1:
        shapes = " and ".join(str(tuple(tensor.shape)) for tensor in tensors)
        raise UsageError(f"the shapes {shapes} do not describe the same samples")


def process_recsys_components(outputs: Tensor, targets: Tensor) -> Tensor:
    """Each row's targets, from the best scored item to the worst."""
    check_consistent_length(outputs, targets)
    return targets.gather(-1, outputs.argsort(dim=-1, descending=True))


def process_multiclass_components(
    outputs: Any, targets: Any, argmax_dim: int = -1, num_classes: int | None = None
) -> tuple[Tensor, Tensor, int]:
    """Predicted and true labels as columns, and the number of classes.

    Given scores rather than labels, their width overrules `num_classes`.
    """
    outputs, targets = as_tensor(outputs), as_tensor(targets)
    if outputs.ndim == targets.ndim + 1:
        if outputs.shape[argmax_dim] == 1:
            notify(
                "a single column of scores always predicts class 0 in precision, recall and F1, "
                "as in Catalyst; pass a score for each class, or the predicted labels"
            )
        num_classes = max(outputs.shape[argmax_dim], int(targets.max()) + 1)
        outputs = outputs.argmax(argmax_dim)
    elif num_classes is None:
        num_classes = int(max(outputs.max().item(), targets.max().item()) + 1)
    return _label_column(outputs, "outputs"), _label_column(targets, "targets"), num_classes


def _label_column(labels: Tensor, name: str) -> Tensor:
    column = as_columns(labels, name)
    if 1 not in column.shape:
        raise UsageError(f"`{name}` must hold one label per sample, not {column.shape[1]}")
    return column


def process_multilabel_components(
    outputs: Any, targets: Any, weights: Any = None
) -> tuple[Tensor, Tensor, Tensor | None, int]:
    """Scores and 0/1 targets with a column per class, sample weights, and the number of classes.

    A vector of labels beside several columns of scores is one-hot encoded.
    """
    outputs, targets = as_columns(outputs, "outputs"), as_tensor(targets)
    num_classes = outputs.shape[1]
    if targets.ndim == 1 and num_classes > 1:
        targets = torch.nn.functional.one_hot(targets.long(), num_classes).float()
    else:
        num_classes = 2 if targets.ndim == 1 else num_classes
        targets = as_columns(targets, "targets")
        require_binary(targets)
    return outputs, targets, sample_weights(weights, len(targets)), num_classes


def multilabel_components_without_count(
    outputs: Any, targets: Any, weights: Any = None
) -> tuple[Tensor, Tensor, Tensor | None]:
    """`process_multilabel_components` before 21.12."""
    return process_multilabel_components(outputs, targets, weights)[:3]


def sample_weights(weights: Any, rows: int) -> Tensor | None:
    if weights is None:
        return None
    vector = torch.atleast_1d(as_tensor(weights).squeeze())
    if vector.shape != (rows,) or (vector < 0).any():
        raise UsageError(f"the weights must be {rows} numbers, one per sample, none negative")
    return vector
