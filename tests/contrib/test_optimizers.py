import copy
import io

import lightning
import pytest
import torch
from bridge.compat.v22.contrib import optimizers
from bridge.compat.v22.contrib.optimizers.lamb import _log_lamb_rs
from torch import nn

from bridge.errors import UsageError
from bridge.notices import BridgeWarning

NAMES = ["AdamP", "Lamb", "Lookahead", "QHAdamW", "RAdam", "Ralamb", "SGDP"]


def build(name, parameters=None):
    parameters = parameters or [nn.Parameter(torch.arange(6.0).view(2, 3)), one()]
    if name == "Lookahead":
        return optimizers.Lookahead(torch.optim.Adam(parameters, lr=0.1), k=3)
    return getattr(optimizers, name)(parameters, lr=0.1)


def one():
    return nn.Parameter(torch.ones(1))


def weights_of(optimizer):
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def train(optimizer, steps):
    def closure():
        optimizer.zero_grad()
        sum(weights.sin().sum() for weights in weights_of(optimizer)).backward()

    for _ in range(steps):
        optimizer.step(closure)
    return weights_of(optimizer)


def through_a_file(state):
    file = io.BytesIO()
    torch.save(state, file)
    file.seek(0)
    return torch.load(file, weights_only=True)


@pytest.mark.filterwarnings("ignore:Lookahead goes on")
@pytest.mark.parametrize("name", NAMES)
def test_a_loaded_or_copied_optimizer_goes_on_like_the_original(name):
    original = build(name)
    loaded = build(name, copy.deepcopy(train(original, 5)))
    loaded.load_state_dict(through_a_file(original.state_dict()))
    copied = copy.deepcopy(original)

    expected = train(original, 6)

    torch.testing.assert_close(train(loaded, 6), expected, rtol=0, atol=0)
    torch.testing.assert_close(train(copied, 6), expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", NAMES)
def test_hooks_fire_once(name):
    optimizer, seen = build(name), []
    optimizer.register_step_post_hook(lambda *_: seen.append("step"))
    optimizer.register_state_dict_pre_hook(lambda _: seen.append("save"))

    train(optimizer, 1)
    optimizer.state_dict()

    assert seen == ["step", "save"]


@pytest.mark.parametrize("name", ["AdamP", "SGDP"])
def test_projection_takes_channels_last_weights(name):
    plain = torch.rand(2, 3, 2, 2, generator=torch.Generator().manual_seed(0))
    layouts = (plain.clone(), plain.contiguous(memory_format=torch.channels_last))
    kind = getattr(optimizers, name)

    results = [train(kind([nn.Parameter(it)], lr=0.1, delta=9), 2) for it in layouts]

    torch.testing.assert_close(*results)


def test_a_scheduler_reaches_the_inner_optimizer_after_loading():
    weight = one()
    optimizer = optimizers.Lookahead(torch.optim.SGD([weight], lr=1.0))
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.25)
    optimizer.load_state_dict(optimizer.state_dict())
    weight.grad = torch.ones(1)

    for _ in range(2):
        optimizer.step()
        scheduler.step()

    assert weight.item() == 1 - 1 - 0.25


def test_slow_weights_that_catalyst_filed_by_id_are_restored():
    weights = [one(), one()]
    optimizer = optimizers.Lookahead(torch.optim.SGD(weights, lr=0.0))
    stale_then_live = zip((9004, 9003, 9002, 9001), (-1.0, -1.0, 3.0, 5.0), strict=True)
    slow = {key: {"slow_param": torch.tensor([value])} for key, value in stale_then_live}
    optimizer.load_state_dict({**optimizer.state_dict(), "slow_state": slow})

    with pytest.warns(BridgeWarning, match="saved slow weights"):
        optimizer.step()

    assert [weight.item() for weight in weights] == [2, 3]


def test_lookahead_takes_a_new_group():
    optimizer, late = optimizers.Lookahead(torch.optim.SGD([one()], lr=1.0), k=1), one()
    optimizer.add_param_group({"params": [late]})
    late.grad = torch.ones(1)

    optimizer.step()
    optimizer.step()

    assert late.item() == -0.5


def test_lookahead_works_through_lightnings_wrapper():
    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.automatic_optimization = False
            self.weight = one()

        def configure_optimizers(self):
            return optimizers.Lookahead(torch.optim.SGD(self.parameters(), lr=1.0), k=2)

        def training_step(self, batch):
            optimizer = self.optimizers()
            optimizer.zero_grad()
            self.manual_backward(self.weight.sum())
            optimizer.step()
            self.saved = optimizer.state_dict()

    module = Module()
    lightning.Trainer(accelerator="cpu", max_epochs=1, barebones=True).fit(module, [0, 1, 2])

    assert module.weight.item() == -1  # halfway from 0, after step 1, to -2
    assert module.saved["slow_state"][0]["slow_param"].item() == -1


def test_a_config_can_give_lookahead_a_built_optimizer():
    inner = torch.optim.SGD([one()])

    optimizer = optimizers.Lookahead.get_from_params(optimizer=inner, k=7)

    assert (optimizer.optimizer, optimizer.k) == (inner, 7)


@pytest.mark.parametrize("kind", [optimizers.RAdam, optimizers.Ralamb])
def test_each_group_steps_as_it_would_alone(kind):
    own = {"lr": 0.5, "betas": (0.5, 0.7)}

    with pytest.warns(BridgeWarning, match="own `lr`"):
        together = train(kind([{"params": [one()]}, {"params": [one()], **own}]), 8)

    assert together == [*train(kind([one()]), 8), *train(kind([one()], **own), 8)]


def test_lamb_logs_its_norms():
    class Writer(dict):
        def add_histogram(self, tag, values, step):
            self[tag] = (values.tolist(), step)

    optimizer, writer = optimizers.Lamb([nn.Parameter(torch.tensor([3.0, 4.0]))]), Writer()
    train(optimizer, 1)

    _log_lamb_rs(optimizer, writer, 7)

    assert writer["lamb/weight_norm"] == ([5], 7)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: optimizers.Lamb([one()], betas=(0.9, 1)), "betas"),
        (lambda: optimizers.QHAdamW([one()], weight_decay=-1), "weight_decay"),
        (lambda: optimizers.Lookahead.get_from_params([one()]), "no optimizer to wrap"),
        (lambda: build("Lookahead").load_state_dict(build("RAdam").state_dict()), "not saved by"),
    ],
)
def test_mistakes_are_named(mistake, cause):
    with pytest.raises(UsageError, match=cause):
        mistake()
