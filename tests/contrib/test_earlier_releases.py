"""What crashed in the nets and poolings of releases before 22.x, and the right value."""

import pytest
import torch

from bridge import releases
from bridge.compat import v19, v20, v21
from bridge.notices import BridgeWarning


@pytest.fixture
def select():
    before = releases.installed()
    yield lambda name: releases.select(releases.find(name))
    releases.select(before)


@pytest.mark.parametrize("compat", [v20, v21], ids=["20", "21"])
def test_hydra_takes_plain_sizes_and_a_shared_net_that_changes_the_width(compat):
    heads = {"_branch": {"_hidden": 6, "label": 2}}
    model = compat.contrib.models.Hydra.get_from_params(heads, in_features=4)
    shapes = {name: list(it.shape) for name, it in model(torch.ones(3, 4)).items()}
    assert (shapes["_branch/"], shapes["_branch/label"]) == ([3, 6], [3, 2])
    assert heads == {"_branch": {"_hidden": 6, "label": 2}}


def test_the_first_lama_pooling_can_pool_all_steps(select):
    select("19.09.1")
    pool = v19.contrib.modules.LamaPooling(1, ["avg_all", "avg", "max_all", "max"])
    assert pool(torch.tensor([[[1.0], [2], [6]]])).tolist() == [[3, 1.5, 6, 2]]


def test_supervised_contrastive_loss_warns_where_it_does_not_normalise(select):
    select("21.10")
    loss = v21.contrib.nn.SupervisedContrastiveLoss(tau=1)
    with pytest.warns(BridgeWarning, match="unit length"):
        loss(torch.ones(2, 4), torch.zeros(2))


def test_iou_loss_is_one_number_for_targets_without_a_channel_axis(select):
    select("19.12.2")
    loss = v19.contrib.criterion.IoULoss(activation="none")
    value = loss(torch.tensor([[[[1.0, 0.5]]]]), torch.tensor([[[1.0, 0.0]]]))
    assert value.item() == pytest.approx(1 - 1 / 1.5)
