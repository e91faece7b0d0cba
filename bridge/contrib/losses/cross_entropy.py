"""Variants of cross entropy."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from bridge.contrib.checks import check_same_shape
from bridge.notices import notify


class NaiveCrossEntropyLoss(nn.Module):
    """Cross entropy of logits against soft targets, summed and divided by the batch size."""

    def __init__(self, size_average: bool = True) -> None:
        super().__init__()
        self.size_average = size_average

    def forward(self, input_: Tensor, target: Tensor) -> Tensor:
        check_same_shape(input_, target)
        if input_.ndim == 3:
            notify(
                "NaiveCrossEntropyLoss, as in Catalyst, takes the softmax of a 3-D input over the "
                "batch. torch.nn.CrossEntropyLoss takes it over the classes."
            )
        axis = 0 if input_.ndim in (0, 1, 3) else 1  # what torch picks when it is given none
        total = -(input_.log_softmax(axis) * target).sum()
        return total / len(input_) if self.size_average else total


class SymmetricCrossEntropyLoss(nn.Module):
    """Cross entropy plus its reverse (Wang et al., 2019). Takes probabilities, not logits."""

    def __init__(self, alpha: float = 1.0, beta: float = 1.0) -> None:
        super().__init__()
        self.alpha = alpha
        self.beta = beta

    def forward(self, input_: Tensor, target: Tensor) -> Tensor:
        truth = F.one_hot(target, input_.size(1)).float().clamp(1e-4, 1)
        check_same_shape(input_, truth)
        predicted = input_.clamp(1e-7, 1)
        return self.alpha * _entropy(truth, predicted) + self.beta * _entropy(predicted, truth)


def _entropy(of: Tensor, under: Tensor) -> Tensor:
    return -(of * under.log()).sum(1).mean()


class MaskCrossEntropyLoss(nn.Module):
    """The mean cross entropy where `mask` is 1. Takes the arguments of `nn.CrossEntropyLoss`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self.ce_loss = nn.CrossEntropyLoss(*args, **dict(reduction="none", **kwargs))

    def forward(self, logits: Tensor, target: Tensor, mask: Tensor) -> Tensor:
        return self.ce_loss(logits, target)[mask == 1].mean()
