"""Losses that rank relevant items above the others."""

import math

import torch
from torch import Tensor, nn

from bridge.contrib.checks import check_same_shape
from bridge.notices import notify


class Pointwise(nn.Module):
    """The base of losses on one score."""


class PairwiseLoss(nn.Module):
    """The base of losses on the scores of a positive and a negative item."""

    _assert_equal_size = staticmethod(check_same_shape)


class ListwiseLoss(nn.Module):
    """The base of losses on the scores of all items."""

    _assert_equal_size = staticmethod(check_same_shape)


class BPRLoss(PairwiseLoss):
    """Bayesian personalised ranking (Rendle et al., 2009). `gamma` keeps the logarithm finite."""

    def __init__(self, gamma: float = 1e-10) -> None:
        super().__init__()
        self.gamma = gamma

    def forward(self, positive_score: Tensor, negative_score: Tensor) -> Tensor:
        check_same_shape(positive_score, negative_score)
        return -(self.gamma + (positive_score - negative_score).sigmoid()).log().mean()


class LogisticLoss(PairwiseLoss):
    """The distance of the scores' sigmoids from 1 and from 0."""

    def forward(self, positive_score: Tensor, negative_score: Tensor) -> Tensor:
        check_same_shape(positive_score, negative_score)
        return (1 - positive_score.sigmoid() + negative_score.sigmoid()).mean()


class HingeLoss(PairwiseLoss):
    """The hinge loss: by how much the positive's score fails to exceed the negative's by 1."""

    def forward(self, positive_score: Tensor, negative_score: Tensor) -> Tensor:
        check_same_shape(positive_score, negative_score)
        return (1 - (positive_score - negative_score)).clamp(min=0).mean()


class AdaptiveHingeLoss(PairwiseLoss):
    """`HingeLoss` against the best of several negatives, which lie along the first axis."""

    def __init__(self) -> None:
        super().__init__()
        self._hingeloss = HingeLoss()

    def forward(self, positive_score: Tensor, negative_scores: Tensor) -> Tensor:
        return self._hingeloss(positive_score, negative_scores.max(0).values)


class WARPLoss(ListwiseLoss):
    """Weighted approximate-rank pairwise loss (Weston et al., 2011), summed over the batch.

    Each row has one positive. Negatives are drawn until one comes within 1 of it.
    """

    def __init__(self, max_num_trials: int | None = None) -> None:
        super().__init__()
        self.max_num_trials = max_num_trials

    def forward(self, outputs: Tensor, targets: Tensor) -> Tensor:
        check_same_shape(outputs, targets)
        if (targets.count_nonzero(dim=1) != 1).any():
            notify(
                "WARPLoss needs exactly one positive a row. As in Catalyst, row n is given the "
                "batch's n-th positive, whichever row that is in."
            )
        positives = targets.nonzero()[:, 1].tolist()
        losses = [self._row_loss(scores, positives[row]) for row, scores in enumerate(outputs)]
        return torch.stack(losses).sum(0, keepdim=True)

    def _row_loss(self, scores: Tensor, positive: int) -> Tensor:
        untried = [item for item in range(len(scores)) if item != positive]
        count = len(untried)
        trials = count if self.max_num_trials is None else min(count, self.max_num_trials)
        for trial in range(1, trials + 1):
            negative = untried.pop(int(torch.randint(len(untried), (1,))))
            if 1 + scores[negative] - scores[positive] >= 0:
                return math.log(count // trial) * (1 - scores[positive] + scores[negative])
        return 0 * scores[positive]


class RocStarLoss(PairwiseLoss):
    """A smooth surrogate of ROC AUC (Yan et al., 2003) against the scores of recent batches.

    Scores and targets are columns. The history starts out random, and every call adds to it,
    in validation too. As in Catalyst, pairs that lead by more than `gamma` are penalised as well.
    """

    def __init__(
        self,
        delta: float = 1.0,
        sample_size: int = 100,
        sample_size_gamma: int = 1000,
        update_gamma_each: int = 50,
    ) -> None:
        super().__init__()
        self.delta = delta
        self.sample_size = sample_size
        self.sample_size_gamma = sample_size_gamma
        self.update_gamma_each = update_gamma_each
        self.steps = 0
        self.gamma = torch.tensor(0.0)
        length = max(sample_size, sample_size_gamma)
        self.outputs_history = torch.rand(length + 2, 1)
        one_of_each = torch.tensor([[0], [1]])
        self.targets_history = torch.cat([torch.randint(2, (length, 1)), one_of_each])

    def forward(self, outputs: Tensor, targets: Tensor) -> Tensor:
        check_same_shape(outputs, targets)
        if float(targets.sum()) in (0, len(targets)):
            return outputs.sum() * 1e-8
        self.outputs_history = self.outputs_history.to(outputs.device)
        self.targets_history = self.targets_history.to(outputs.device)
        if self.steps % self.update_gamma_each == 0:
            self._update_gamma()
        self.steps += 1
        positives, negatives = self._recent(self.sample_size)
        loss = self._gap(positives, outputs[targets < 1])
        loss = loss + self._gap(outputs[targets > 0], negatives)
        self.outputs_history = _shifted(self.outputs_history, outputs)
        self.targets_history = _shifted(self.targets_history, targets)
        return loss

    def _recent(self, count: int) -> tuple[Tensor, Tensor]:
        scores, targets = self.outputs_history[-count:], self.targets_history[-count:]
        return scores[targets > 0], scores[targets < 1]

    def _gap(self, positives: Tensor, negatives: Tensor) -> Tensor:
        return ((negatives + self.gamma - positives.unsqueeze(1)) ** 2).mean()

    def _update_gamma(self) -> None:
        """Set gamma to the margin below which `delta` pairs are ranked right per wrong pair."""
        positives, negatives = self._recent(self.sample_size_gamma)
        leads = (positives.unsqueeze(1) - negatives).flatten()
        right = leads[leads > 0].sort().values
        if len(right):
            # Counted in float32, whose rounding decides the index.
            wrong = (1 - (leads > 0).float().mean()) * len(leads)
            self.gamma = right[min(int(wrong * self.delta), len(right) - 1)]


def _shifted(history: Tensor, batch: Tensor) -> Tensor:
    return torch.cat([history[len(batch) :], batch.detach().reshape(-1, 1)])
