"""Lovász losses, convex surrogates of one minus IoU (Berman et al., 2018)."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.nn.modules.loss import _Loss


def jaccard_increments(gt_sorted: Tensor) -> Tensor:
    """Return how much each further mistake, in this order, adds to one minus IoU."""
    truth = gt_sorted.float()
    positives = truth.sum()
    losses = 1 - (positives - truth.cumsum(0)) / (positives + (1 - truth).cumsum(0))
    return losses.diff(prepend=losses.new_zeros(1))


def lovasz_hinge(
    logits: Tensor, targets: Tensor, per_image: bool = True, ignore: int | None = None
) -> Tensor:
    """Return the binary loss, on logits."""
    if per_image:
        images = zip(logits, targets, strict=True)
        return _mean(lovasz_hinge(*image, per_image=False, ignore=ignore) for image in images)
    scores, truth = _counted(logits.reshape(-1), targets, ignore)
    errors, increments = _worst_first(1 - scores * (2 * truth.float() - 1), truth)
    return errors.relu() @ increments


def lovasz_softmax(
    probabilities: Tensor,
    targets: Tensor,
    classes: str | Sequence[int] = "present",
    per_image: bool = False,
    ignore: int | None = None,
) -> Tensor:
    """Return the mean loss of `all`, `present` or the listed classes. 3-D input is one class."""
    if per_image:
        images = zip(probabilities.split(1), targets.split(1), strict=True)
        return _mean(lovasz_softmax(*image, classes, ignore=ignore) for image in images)
    if probabilities.ndim == 3:
        probabilities = probabilities.unsqueeze(1)
    rows, labels = _counted(probabilities.movedim(1, -1).flatten(0, -2), targets, ignore)
    count = rows.size(1)
    listed = range(count) if isinstance(classes, str) else classes
    losses = [
        _class_loss(rows[:, label if count > 1 else 0], (labels == label).float())
        for label in listed
        if classes != "present" or (labels == label).any()
    ]
    return _mean(losses) if losses else rows.sum() * 0


def _class_loss(probabilities: Tensor, truth: Tensor) -> Tensor:
    errors, increments = _worst_first((truth - probabilities).abs(), truth)
    return errors @ increments


def _worst_first(errors: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    errors, order = errors.sort(dim=0, descending=True)
    return errors, jaccard_increments(truth[order]).to(errors.dtype)


def _counted(rows: Tensor, targets: Tensor, ignore: int | None) -> tuple[Tensor, Tensor]:
    labels = targets.reshape(-1)
    return (rows, labels) if ignore is None else (rows[labels != ignore], labels[labels != ignore])


def _mean(losses: Iterable[Tensor]) -> Tensor:
    first, *others = losses
    return sum(others, first) / (len(others) + 1)


class _LovaszLoss(_Loss):
    def __init__(self, per_image: bool = False, ignore: int | None = None) -> None:
        super().__init__()
        self.per_image = per_image
        self.ignore = ignore


class LovaszLossBinary(_LovaszLoss):
    """Takes logits and a mask of zeros and ones."""

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        return lovasz_hinge(logits, targets, self.per_image, self.ignore)


class LovaszLossMultiClass(_LovaszLoss):
    """Takes class indices and, despite the name `logits`, probabilities: it applies no softmax."""

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        return lovasz_softmax(logits, targets, "present", self.per_image, self.ignore)


class LovaszLossMultiLabel(_LovaszLoss):
    """The mean of each channel's binary loss."""

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        channels = zip(logits.unbind(1), targets.unbind(1), strict=False)
        losses = [lovasz_hinge(*channel, self.per_image, self.ignore) for channel in channels]
        return torch.stack(losses).mean()
