"""Focal losses, which down-weight the examples that are already classified well."""

from collections.abc import Callable
from functools import partial

from torch import Tensor
from torch.nn import functional as F
from torch.nn.modules.loss import _Loss

from bridge.contrib.losses.reduction import reduce
from bridge.notices import notify


def sigmoid_focal_loss(
    outputs: Tensor,
    targets: Tensor,
    gamma: float = 2.0,
    alpha: float | None = 0.25,
    reduction: str = "mean",
) -> Tensor:
    """Compute focal loss on logits (Lin et al., 2017). `alpha` weights the positive class."""
    targets = targets.type_as(outputs)
    entropy, confidence = _entropy_and_confidence(outputs, targets)
    losses = (1 - confidence).pow(gamma) * entropy
    if alpha is not None:
        losses = losses * (alpha * targets + (1 - alpha) * (1 - targets))
    return _reduce(losses, reduction)


def reduced_focal_loss(
    outputs: Tensor,
    targets: Tensor,
    threshold: float = 0.5,
    gamma: float = 2.0,
    reduction: str = "mean",
) -> Tensor:
    """Compute focal loss, unreduced below `threshold` (Sergievskiy and Ponamarev, 2019)."""
    entropy, confidence = _entropy_and_confidence(outputs, targets.type_as(outputs))
    weights = ((1 - confidence) / threshold).pow(gamma).masked_fill(confidence < threshold, 1)
    return _reduce(weights * entropy, reduction)


def _entropy_and_confidence(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    entropy = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return entropy, (-entropy).exp()


def _reduce(losses: Tensor, reduction: str) -> Tensor:
    # Despite its name, Catalyst's `batchwise_mean` is a sum over the batch.
    return losses.sum(0) if reduction == "batchwise_mean" else reduce(losses, reduction)


class FocalLossBinary(_Loss):
    """Focal loss over all elements whose target is not `ignore`."""

    loss_fn: Callable[[Tensor, Tensor], Tensor]

    def __init__(
        self,
        ignore: int | None = None,
        reduced: bool = False,
        gamma: float = 2.0,
        alpha: float | None = 0.25,
        threshold: float = 0.5,
        reduction: str = "mean",
    ) -> None:
        super().__init__(reduction=reduction)
        self.ignore = ignore
        formula = (
            partial(reduced_focal_loss, threshold=threshold)
            if reduced
            else partial(sigmoid_focal_loss, alpha=alpha)
        )
        self.loss_fn = partial(formula, gamma=gamma, reduction=reduction)

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        return self.loss_fn(*self._counted(logits.reshape(-1), targets.reshape(-1)))

    def _counted(self, logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        if self.ignore is None:
            return logits, targets
        counted = targets != self.ignore
        return logits[counted], targets[counted]


class FocalLossMultiClass(FocalLossBinary):
    """The binary loss of each class against the rest, summed over classes. No softmax."""

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        if logits.shape[2:].numel() > 1:
            notify(
                "FocalLossMultiClass, as in Catalyst, reads logits as rows without moving the "
                "class axis last, which mixes up classes and pixels. To mend it, pass "
                "logits.movedim(1, -1).flatten(0, -2)."
            )
        rows, labels = self._counted(logits.reshape(-1, logits.size(1)), targets.reshape(-1))
        first, *others = (
            self.loss_fn(column, (labels == label).long())
            for label, column in enumerate(rows.unbind(1))
        )
        return sum(others, first)
