"""Where Catalyst's layers crash or surprise. The `table_contrib` cases hold their other values."""

import math

import pytest
import torch
from bridge.compat.v19.contrib import models, modules
from bridge.compat.v22.contrib import layers
from torch import nn

from bridge.errors import UnsupportedError, UsageError
from bridge.notices import BridgeWarning

ROWS, LABELS = torch.arange(12.0).view(3, 4).sin(), torch.tensor([0, 1, 2])
STEPS, MASK = ROWS[None], torch.tensor([[[1], [1], [0]]])


def test_gaussian_noise_is_added_to_the_input():
    torch.manual_seed(0)
    expected = ROWS + 0.5 * torch.randn(3, 4)
    torch.manual_seed(0)

    torch.testing.assert_close(layers.GaussianNoise(0.5)(ROWS), expected)


def test_flatten_takes_a_permuted_tensor():
    flat = layers.Flatten()(torch.arange(4).view(1, 2, 2).mT)

    assert flat.tolist() == [[0, 2, 1, 3]]


def test_adacos_can_keep_its_scale():
    with pytest.warns(BridgeWarning, match="dynamical_s"):
        head = layers.AdaCos(4, 5, dynamical_s=False)

    torch.testing.assert_close(head(ROWS, LABELS), math.sqrt(2) * math.log(4) * head(ROWS))


def test_adacos_does_not_adapt_to_validation_targets():
    head = layers.AdaCos(4, 5).eval()

    with pytest.warns(BridgeWarning, match="in training only"):
        head(ROWS, LABELS)

    assert head.s == math.sqrt(2) * math.log(4)


def test_a_residual_net_adds_the_input():
    with pytest.warns(BridgeWarning, match="added nothing"):
        net = models.SequentialNet([4, 4], nn.Linear, residual=True)

    torch.testing.assert_close(net(ROWS), ROWS + nn.functional.linear(ROWS, *net.parameters()))


@pytest.mark.parametrize(
    ("pool", "expected"),
    [
        (layers.TemporalLastPooling, [2, 8]),
        (lambda: layers.TemporalConcatPooling(1, 4), [1, 2, 0, 0, 0, 0, 0, 8]),
        (lambda: layers.LamaPooling(1, ["softmax"]), [3, 8]),
        (lambda: layers.LamaPooling(1, ["avg_droplast", "max_droplast"]), [1.5, 2, 0, 0]),
    ],
)
def test_pooling_leaves_out_masked_steps(pool, expected):
    steps, mask = torch.arange(1.0, 9).view(2, 4, 1), torch.tensor([[1, 1, 0, 0], [0, 0, 0, 1]])

    with pytest.warns(BridgeWarning, match="leaves out the steps"):
        pooled = pool()(steps, mask[..., None])

    assert pooled.flatten().tolist() == expected


def test_a_linear_layer_without_bias_is_factorised():
    linear = nn.Linear(4, 2, bias=False)

    torch.testing.assert_close(layers.FactorizedLinear(linear)(ROWS), linear(ROWS))


def test_a_noisy_layer_without_bias_can_be_called_twice_before_backward():
    layer, noises, total = modules.NoisyLinear(4, 1, bias=False), [], 0
    for _ in range(2):
        total = total + layer(torch.ones(4))
        noises.append(layer.epsilon_weight.clone())

    total.backward()

    torch.testing.assert_close(layer.sigma_weight.grad, sum(noises))


def test_squashing_by_nothing_changes_nothing():
    torch.testing.assert_close(modules.SquashingLayer(None)(ROWS, LABELS), (ROWS, LABELS))


def test_building_leaves_the_callers_arguments_alone():
    features, groups = [3], [{"key": "tanh", "bias": False}]

    models.get_linear_net(4, features=features)
    layers.LamaPooling(4, groups)

    assert (features, groups) == ([3], [{"key": "tanh", "bias": False}])


@pytest.mark.parametrize(
    ("call", "notice"),
    [
        (lambda: layers.TemporalMaxPooling()(STEPS, MASK), "not a maximum"),
        (lambda: layers.LamaPooling(4), "plain sum"),
    ],
)
def test_kept_quirks_are_announced(call, notice):
    with pytest.warns(BridgeWarning, match=notice):
        call()


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: layers.LamaPooling(4, ["mean"]), "choose from avg"),
        (lambda: models.SequentialNet([2], nn.Linear), "hiddens"),
        (lambda: models.SequentialNet([2, 2], [nn.Linear] * 2), "each of 1 layers"),
        (lambda: models.SequentialNet([2, 2], nn.Linear, layer_order=["acts"]), "mean `act`"),
    ],
)
def test_mistakes_are_named(mistake, cause):
    with pytest.raises(UsageError, match=cause):
        mistake()


def test_a_model_of_the_zoo_names_its_replacement():
    with pytest.raises(UnsupportedError, match="segmentation_models_pytorch"):
        models.segmentation.MobileUnet(num_classes=1)


def test_attention_pooling_finds_its_default_activation():
    pool = layers.GlobalAttnPool2d(1)
    nn.init.zeros_(pool.attn[0].weight)

    assert pool(torch.ones(1, 1, 2, 3)).item() == 6 * 0.5
