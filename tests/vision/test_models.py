"""What crashed in Catalyst's vision models, weights given by file, and mistakes."""

import pickle
import sys
from collections import defaultdict

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import bridge
from bridge.errors import BridgeError, UsageError
from bridge.notices import BridgeWarning
from tests.vision import zoo

SMALL = {"num_channels": 4, "num_blocks": 2}
IMAGES = torch.rand(2, 3, 8, 8, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def parts(restore_release):
    bridge.install("20.12")
    return zoo.segmentation("20.12")


@pytest.mark.parametrize(
    ("options", "function"), [({}, F.leaky_relu), ({"activation": "GELU"}, F.gelu)]
)
def test_abn_takes_its_default_activation_and_one_that_is_not_in_place(parts, options, function):
    layer = parts.ABN(3, use_batchnorm=False, **options)
    assert torch.equal(layer(IMAGES - 0.5), function(IMAGES - 0.5))


def test_dropout_after_a_relu_can_be_trained(parts):
    rates = {"pre_dropout_rate": 0.1, "post_dropout_rate": 0.1}
    model = parts.Unet(**SMALL, decoder_params=rates, head_params={"dropout": 0.1})
    model(IMAGES).sum().backward()
    assert all(it.grad is not None for it in model.parameters())


def test_the_second_dropout_has_the_rate_of_the_first_and_says_so(parts):
    with pytest.warns(BridgeWarning, match="its rate is `pre_dropout_rate`"):
        block = parts.DecoderConcatBlock(2, 2, 2, post_dropout_rate=0.5)
    assert block.block[-1].p == 0


def test_a_head_takes_another_interpolation(parts):
    options = {"downsample_factor": 2}
    model = parts.PSPnet(
        **SMALL, decoder_params=options, head_params={"interpolation_mode": "nearest"}
    )
    logits = model(IMAGES)
    assert torch.equal(logits[..., ::2, ::2], logits[..., 1::2, 1::2])


def test_a_block_that_aggregates_first_doubles_by_default(parts):
    block = parts.DecoderConcatBlock(3, 3, 5, aggregate_first=True)
    assert block(IMAGES, IMAGES).shape == (2, 5, 16, 16)


def test_pyramid_pooling_takes_channels_that_four_does_not_divide(parts):
    model = parts.PSPnet(num_channels=3, num_blocks=2, decoder_params={"downsample_factor": 2})
    assert model(IMAGES).shape == (2, 1, 8, 8)


def test_a_net_without_a_bridge_can_be_pickled(parts):
    model = parts.PSPnet(**SMALL, decoder_params={"downsample_factor": 2})
    assert torch.equal(pickle.loads(pickle.dumps(model))(IMAGES), model(IMAGES))


@pytest.mark.parametrize("form", ["weights", "checkpoint", "file"])
def test_a_net_starts_from_its_state_dict(parts, tmp_path, form):
    first = parts.Linknet(**SMALL)
    metrics = defaultdict(float, loss=np.float64(1))
    checkpoint = {"model_state_dict": first.state_dict(), "valid_metrics": metrics}
    torch.save(checkpoint, tmp_path / "best.pth")
    given = {"weights": first.state_dict(), "checkpoint": checkpoint, "file": tmp_path / "best.pth"}

    assert torch.equal(parts.Linknet(**SMALL, state_dict=given[form])(IMAGES), first(IMAGES))


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("Unet", {"encoder_params": {"activation": "relu"}}, "`activation` cannot be 'relu'"),
        ("PSPnet", {"num_blocks": 3}, r"is 8, but .* strides \[1, 2, 4\]"),
        ("ResnetUnet", {"arch": "resnet43"}, "`arch` cannot be 'resnet43'"),
    ],
)
def test_mistakes_are_named(parts, name, options, cause):
    with pytest.raises(UsageError, match=cause):
        getattr(parts, name)(**options)


def test_without_torchvision_the_extra_is_named(parts, monkeypatch):
    monkeypatch.setitem(sys.modules, "torchvision", None)
    for kind in (parts.ResnetUnet, zoo.features("20.12").ResnetEncoder):
        with pytest.raises(BridgeError, match=r"catalyst-lightning-bridge\[vision\]"):
            kind()


def test_one_channel_replaces_a_convolution_that_has_a_bias(parts):
    model = nn.ModuleDict({"conv1": nn.Conv2d(3, 4, 3)})
    conv = zoo.features("20.12").get_resnet1d(model).conv1
    assert (conv.weight.shape, conv.bias.shape) == ((4, 1, 3, 3), (4,))


def test_an_encoder_starts_from_a_file_of_torchvisions(parts, pretrained, torch_home):
    file = torch_home / "hub" / "checkpoints" / zoo.WEIGHT_FILES["resnet18"]
    for kind in (parts.ResnetEncoder, zoo.features("20.12").ResnetEncoder):
        first = next(kind(pretrained=False, state_dict=str(file)).parameters())
        assert torch.equal(first, torch.load(file)["conv1.weight"])


def test_22_finds_a_pooling_by_its_name(pretrained, restore_release):
    bridge.install("22.4")
    encoder = zoo.features("22.4").ResnetEncoder(pooling="GlobalConcatPool2d")
    assert encoder(IMAGES).shape == (2, encoder.out_features) == (2, 1024)
