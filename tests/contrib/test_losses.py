"""Where Catalyst's losses crash or surprise. The `table_contrib` cases hold their other values."""

import math

import pytest
import torch
from bridge.compat.v19.contrib import criterion
from bridge.compat.v22.contrib import losses
from torch import tensor

from bridge.errors import UsageError
from bridge.notices import BridgeWarning

ROWS, LABELS = torch.arange(8.0).view(4, 2).sin(), tensor([0, 0, 1, 1])


def test_huber_takes_vectors():
    assert losses.HuberLossV0()(tensor([0.0, 0.0]), tensor([1.0, 3.0])) == (0.5 + 2.5) / 2


def test_mean_averages_in_19_too():
    with pytest.warns(BridgeWarning, match="elementwise_mean"):
        loss = criterion.HuberLoss(reduction="mean")

    assert loss(torch.zeros(2, 1), tensor([[1.0], [3.0]])) == 1.5


def test_a_pair_of_equal_embeddings_has_a_finite_gradient():
    left = tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)

    losses.ContrastiveEmbeddingLoss()(left, tensor([[1.0, 2.0], [0, 0]]), torch.zeros(2)).backward()

    torch.testing.assert_close(left.grad, tensor([[0, 0], [1.5, 2]]))


def test_center_loss_takes_a_single_sample():
    loss = criterion.CenterLoss(num_classes=2, feature_dim=2)
    loss.centers.data.zero_()

    assert loss(tensor([[3.0, 4.0]]), tensor([1])) == 12.5


@pytest.mark.parametrize(("targets", "expected"), [([9, 9], 0), ([9, 1], 0.25)])
def test_lovasz_takes_an_image_with_at_most_one_counted_pixel(targets, expected):
    probabilities = tensor([[[[0.5, 0.25]], [[0.5, 0.75]]]], requires_grad=True)

    loss = losses.LovaszLossMultiClass(ignore=9)(probabilities, tensor([[targets]]))
    loss.backward()

    assert loss == expected


def test_focal_loss_takes_a_transposed_tensor():
    loss = losses.FocalLossBinary(alpha=None)(torch.zeros(2, 3).T, torch.ones(2, 3).T)

    assert loss.item() == pytest.approx(math.log(2) / 4)


def test_gradient_penalty_takes_flat_data_during_validation():
    with torch.no_grad():
        penalty = losses.GradientPenaltyLoss()(ROWS, -ROWS, lambda x: x @ tensor([3.0, 4.0]), [])

    assert penalty == (5 - 1) ** 2


def test_warp_stops_when_it_has_tried_every_negative():
    assert losses.WARPLoss(max_num_trials=9)(tensor([[5.0, 0, 0]]), tensor([[1, 0, 0]])) == 0


def test_an_unknown_reduction_is_refused():
    with pytest.raises(UsageError, match="`reduction` cannot be 'avg'"):
        losses.WingLoss(reduction="avg")(ROWS, ROWS)


def test_adaptive_hinge_takes_columns():
    negatives = tensor([[[0.0], [1.0]], [[0.5], [-1.0]]])

    assert losses.AdaptiveHingeLoss()(torch.ones(2, 1), negatives) == (0.5 + 1) / 2


@pytest.mark.parametrize(
    ("call", "notice"),
    [
        (lambda: losses.TripletLossV2()(ROWS, LABELS), "trains nothing"),
        (lambda: losses.FocalLossMultiClass()(ROWS.view(2, 2, 2), LABELS), "mixes up"),
        (lambda: losses.NaiveCrossEntropyLoss()(ROWS[None], ROWS[None]), "over the batch"),
        (lambda: losses.WARPLoss()(ROWS, torch.ones(4, 2)), "one positive"),
        (lambda: losses.RSquareLoss()(ROWS, ROWS), "negate"),
    ],
)
def test_kept_quirks_are_announced(call, notice):
    with pytest.warns(BridgeWarning, match=notice):
        call()


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: losses.DiceLoss(mode="makro"), "did you mean `macro`"),
        (lambda: losses.SmoothingDiceLoss(mode="weighted")(ROWS, ROWS), "weights"),
        (lambda: losses.BPRLoss()(ROWS, ROWS[0]), "one shape"),
        (lambda: losses.BarlowTwinsLoss()(ROWS[:1], ROWS[:1]), "two rows"),
        (lambda: losses.SupervisedContrastiveLoss(1)(ROWS, torch.arange(4)), "only once"),
        (lambda: criterion.BCEDiceLoss(bce_weight=0, dice_weight=0), "both 0"),
        (lambda: criterion.CenterLoss(2, 3)(ROWS, LABELS), "feature_dim"),
    ],
)
def test_mistakes_are_named(mistake, cause):
    with pytest.raises(UsageError, match=cause):
        mistake()
