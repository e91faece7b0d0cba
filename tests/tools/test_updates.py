"""Gradient norms, soft updates and batch transforms."""

import pytest
import torch
from torch import nn

from bridge import releases
from bridge.compat import v20, v22
from bridge.errors import BridgeError
from bridge.notices import BridgeWarning
from tests.parts import rows, training, worsening_loaders


class Recorder(v20.dl.Callback):
    def __init__(self, read):
        super().__init__(v20.dl.CallbackOrder.external)
        self.read, self.values = read, []

    def on_batch_end(self, runner):
        self.values.append(self.read(runner))


def unshuffled():
    return training(model=nn.Linear(4, 3), loaders={"train": worsening_loaders()["train"]})


def plain_norms(arguments, order, steps_every):
    model, optimizer = arguments["model"], arguments["optimizer"]
    for count, (features, labels) in enumerate(arguments["loaders"]["train"], start=1):
        arguments["criterion"](model(features), labels).backward()
        flat = torch.cat([model.weight.grad.flatten(), model.bias.grad])
        yield [model.bias.grad.norm(order).item(), flat.norm(order).item()]
        if count % steps_every == 0:
            optimizer.step()
            optimizer.zero_grad()


@pytest.mark.parametrize(
    ("release", "order", "steps_every"),
    [("20.04.2", 2, 1), ("20.12", 1, 2), ("20.06", float("inf"), 1)],
)
def test_gradient_norms_are_those_before_they_are_cleared(release, order, steps_every):
    from bridge.compat.v20.contrib.callbacks.gradnorm_logger import GradNormLogger

    releases.select(releases.find(release))
    torch.manual_seed(0)
    expected = list(plain_norms(unshuffled(), order, steps_every))
    seen = Recorder(lambda it: [it.batch_metrics[f"_grad_norm/{key}"] for key in ("bias", "total")])
    stepping = v20.dl.OptimizerCallback(accumulation_steps=steps_every)
    torch.manual_seed(0)
    with pytest.warns(BridgeWarning, match="logged zeros"):
        v20.dl.SupervisedRunner().train(
            **unshuffled(), callbacks=[stepping, GradNormLogger(order), seen]
        )
    torch.testing.assert_close(torch.tensor(seen.values), torch.tensor(expected))


class Idle(v22.dl.Runner):
    def handle_batch(self, batch):
        pass


def follow(callback):
    models = {name: nn.Linear(1, 1) for name in ("target", "source")}
    for model, value in zip(models.values(), (2, 4), strict=True):
        nn.init.constant_(model.weight, value)
    loaders = {name: [rows(2).tensors] for name in ("train", "valid")}
    Idle().train(model=models, loaders=loaders, callbacks=[callback])
    return models


def test_a_soft_update_follows_an_epoch_that_ends_on_validation():
    with pytest.warns(BridgeWarning, match="updates once an epoch"):
        models = follow(v22.dl.SoftUpdateCallaback("target", "source", 0.5, "on_epoch_end"))
    assert models["target"].weight.item() == 3


def test_a_misspelt_model_is_named_with_the_likely_one():
    with pytest.raises(BridgeError, match=r"(?s)`sorce`.*source"):
        follow(v22.dl.SoftUpdateCallaback("target", "sorce", 0.5, "on_batch_end"))


def test_a_batch_transform_takes_a_pair_and_a_registered_module():
    from bridge.compat.v20.contrib.callbacks.kornia_transform import BatchTransformCallback

    class ShiftBoth(nn.Module):
        def __init__(self, by):
            super().__init__()
            self.by = by

        def forward(self, pair):
            return tuple(it + self.by for it in pair)

    v20.registry.Transform(ShiftBoth)
    steps = [{"transform": "ShiftBoth", "by": 2}, ShiftBoth(1)]
    shift = BatchTransformCallback(steps, "features", "targets", additional_output_key="moved")
    seen = Recorder(lambda it: dict(it.input))
    v20.dl.SupervisedRunner().train(**unshuffled(), callbacks=[shift, seen])

    features, labels = rows(40)[:8]
    expected = {"features": features + 3, "targets": labels, "moved": labels + 3}
    torch.testing.assert_close(seen.values[0], expected)
