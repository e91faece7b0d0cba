"""Runs on two ranks under `--trainer.strategy fsdp`, each beside plain PyTorch at twice the batch.

`python -m bridge run ... sharded.py NAME...` checks the scenarios on every rank.
"""

import copy
import os
import pickle
import sys
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.distributed.tensor import DTensor
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

from bridge.compat.v20 import dl as dl20
from bridge.compat.v21 import dl as dl21
from bridge.compat.v22 import dl
from bridge.errors import UnsupportedError
from tests.parts import make_model, plain_loop, rows, training, worsening_loaders

RANK = int(os.environ["RANK"])


def given(size, count=73, make=lambda: make_model(dropout=0), adam=False):
    """Neither the last round of training nor the validation divides evenly."""
    torch.manual_seed(1)
    loaders = {"train": DataLoader(rows(count), size), "valid": DataLoader(rows(37, seed=1), 8)}
    parts = training(model=make(), loaders=loaders)
    if adam:
        parts["optimizer"] = torch.optim.AdamW(parts["model"].parameters(), lr=0.01)
    return parts


def assert_close(model, expected):
    weights = model.state_dict() if isinstance(model, nn.Module) else model
    assert {type(it) for it in weights.values()} == {torch.Tensor}
    torch.testing.assert_close(dict(weights), dict(expected), rtol=1e-5, atol=1e-6)


class After(dl.Callback):
    def __init__(self, act):
        super().__init__(dl.CallbackOrder.External)
        self.on_batch_end = lambda runner: runner.is_train_loader and act(runner)


def each_rank_holds_half_and_the_model_comes_back_plain():
    def look(runner):
        weight = runner.model[0].weight
        held = [weight, runner.optimizer.state[weight]["exp_avg"]]
        shapes.extend(tuple(it.to_local().shape) for it in held)
        assert parameters[0].__class__ is not nn.Parameter

    parts, whole, shapes = given(16, adam=True), given(32, adam=True), []
    model, parameters = parts["model"], list(parts["model"].parameters())
    runner = dl.SupervisedRunner()
    runner.train(**parts, num_epochs=2, callbacks=[After(look)])

    assert shapes == [(4, 4)] * 12
    assert_close(pickle.loads(pickle.dumps(model)), plain_loop(whole, 2)[-1])
    torch.testing.assert_close(parts["optimizer"].state_dict(), whole["optimizer"].state_dict())
    for now in (model.parameters(), parts["optimizer"].param_groups[0]["params"]):
        assert list(map(id, now)) == list(map(id, parameters))
    for ours, plain in zip(model.modules(), whole["model"].modules(), strict=True):
        assert (type(ours), vars(ours).keys()) == (type(plain), vars(plain).keys())
        assert not any(it for name, it in vars(ours).items() if "hooks" in name)
    features, labels = rows(37, seed=1).tensors
    loss = F.cross_entropy(whole["model"](features), labels).item()
    assert runner.epoch_metrics["valid"]["loss"] == pytest.approx(loss, rel=1e-5)


def clipping_and_accumulation_across_epochs():
    parts, whole, norms, expected = given(16), given(32), [], []
    callbacks = [
        dl.BackwardCallback("loss", nn.utils.clip_grad_norm_, {"max_norm": 0.3}, True),
        dl.OptimizerCallback("loss", accumulation_steps=2),
        After(lambda runner: norms.append(float(runner.batch_metrics["gradient/loss/norm"]))),
    ]
    dl.SupervisedRunner().train(**parts, num_epochs=2, callbacks=callbacks)

    for count, (features, labels) in enumerate([*whole["loaders"]["train"]] * 2, 1):
        F.cross_entropy(whole["model"](features), labels).backward()
        expected.append(nn.utils.clip_grad_norm_(whole["model"].parameters(), 0.3).item())
        if count % 2 == 0:
            whole["optimizer"].step()
            whole["optimizer"].zero_grad()
    assert max(expected) > 0.3 and norms == pytest.approx(expected, rel=1e-5)
    assert_close(parts["model"], whole["model"].state_dict())


class Awkward(nn.Module):
    """Tied weights, a recurrent layer, a view that is changed in place, and an unused layer."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(5))
        self.layers[2].weight = self.layers[1].weight
        self.memory, self.head = nn.GRU(4, 5, batch_first=True), nn.Linear(5, 3)

    def forward(self, features):
        hidden = torch.stack([features, features.flip(1)], dim=1)
        for layer in self.layers[:4]:
            hidden = layer(hidden).relu_()
        return self.head(self.memory(hidden)[0][:, -1])


def a_bare_backward_on_an_awkward_model():
    def by_hand(model):
        nn.utils.clip_grad_value_(model.parameters(), 0.05)
        for parameter in model.parameters():
            parameter.data = parameter.data * 0.99
            parameter.data.clamp_(-0.4, 0.4)

    class Bare(dl.Runner):
        def handle_batch(self, batch):
            if self.is_train_loader:
                self.criterion(self.model(batch[0]), batch[1]).backward()
                by_hand(self.model)
                self.optimizer.step()
                self.optimizer.zero_grad()

    parts = given(16, 65, Awkward)
    Bare().train(**parts, num_epochs=2)
    assert_close(parts["model"], plain_loop(given(32, 65, Awkward), 2, by_hand)[-1])


def every_optimizer_that_is_let_through():
    adams = ["Adam", "AdamW", "Adamax", "NAdam", "RAdam"]
    for name in ["SGD", *adams, "RMSprop", "Adagrad", "Adadelta"]:
        parts, whole = given(16, 40), given(32, 40)
        for each in (parts, whole):
            each["optimizer"] = getattr(torch.optim, name)(each["model"].parameters(), lr=0.01)
        dl.SupervisedRunner().train(**parts, num_epochs=2)
        assert_close(parts["model"], plain_loop(whole, 2)[-1])


def recomputed_activations_and_two_backward_passes():
    class Recomputing(nn.Sequential):
        def forward(self, features):
            hidden = checkpoint(self[0], features, use_reentrant=False)
            return checkpoint(self[1], hidden.tanh(), use_reentrant=False)

    class Twice(dl.Runner):
        def handle_batch(self, batch):
            if self.is_train_loader:
                loss = self.criterion(self.model(batch[0]), batch[1])
                (loss * 0.25).backward(retain_graph=True)
                (loss * 0.75).backward()
                self.optimizer.step()
                self.optimizer.zero_grad()

    def make():
        return Recomputing(nn.Linear(4, 8), nn.Linear(8, 3))

    parts = given(16, make=make)
    Twice().train(**parts)
    assert_close(parts["model"], plain_loop(given(32, make=make), 1)[-1])


def a_gan():
    def build():
        torch.manual_seed(0)
        models = {"forger": nn.Linear(4, 4), "critic": make_model(0), "unused": nn.Linear(1, 1)}
        return models, {key: torch.optim.SGD(it.parameters(), 0.1) for key, it in models.items()}

    def step(models, optimizers, real):
        forger, critic = models["forger"], models["critic"]
        for name, sign in (("forger", -1), ("critic", 1)):
            critic.requires_grad_(name == "critic")
            optimizers[name].zero_grad()
            F.softplus(sign * (critic(forger(real.flip(1))) - critic(real))).mean().backward()
            optimizers[name].step()

    class Gan(dl.Runner):
        def handle_batch(self, batch):
            step(self.model, self.optimizer, batch[0])

    (models, optimizers), whole = build(), build()
    Gan().train(model=models, optimizer=optimizers, loaders={"train": DataLoader(rows(73), 16)})
    for real, _ in DataLoader(rows(73), 32):
        step(*whole, real)
    assert_close(nn.ModuleDict(models), nn.ModuleDict(whole[0]).state_dict())


def checkpoints_are_whole_and_resume():
    whole = given(32, adam=True)
    history = plain_loop(whole, 2)
    dl20.SupervisedRunner().train(**given(16, adam=True), logdir="first")
    assert_close(torch.load("first/checkpoints/last.pth")["model_state_dict"], history[0])

    parts, resume = given(16, adam=True), "first/checkpoints/last_full.pth"
    saver = dl20.IterationCheckpointCallback(period=3, stage_restart=False)
    callbacks = [saver, dl20.CheckpointCallback(resume=resume)]
    dl20.SupervisedRunner().train(**parts, logdir="second", callbacks=callbacks)
    assert_close(parts["model"], history[1])
    in_loader = torch.load(min(Path("second/checkpoints").glob("*iter*.pth")))
    assert_close(in_loader["model_state_dict"], history[1])
    state = in_loader["optimizer_state_dict"]["state"]
    torch.testing.assert_close(state, whole["optimizer"].state_dict()["state"])


def the_best_epoch_is_loaded_at_the_end():
    parts, whole = (training(model=make_model(0), loaders=worsening_loaders()) for _ in range(2))
    whole["loaders"]["train"] = DataLoader(rows(40), 16)
    ranking = {"valid_loader": "valid", "valid_metric": "loss", "minimize_valid_metric": True}
    dl.SupervisedRunner().train(
        **parts, **ranking, num_epochs=3, logdir="best", load_best_on_end=True
    )
    history = plain_loop(whole, 3)
    assert_close(parts["model"], history[0])
    assert_close(torch.load("best/checkpoints/model.last.pth"), history[-1])


def a_fairscale_engine():
    class Look(dl21.Callback):
        def on_batch_end(self, runner):
            seen.add((runner.loader_key, isinstance(runner.model[0].weight, DTensor)))

    parts, seen = given(16), set()
    engine = dl21.FullySharedDataParallelFairScaleEngine()
    dl21.SupervisedRunner().train(**parts, engine=engine, num_epochs=2, callbacks=[Look(0)])
    assert seen == {("train", True), ("valid", False)}
    assert_close(parts["model"], plain_loop(given(32), 2)[-1])


def in_bfloat16():
    """Rounding depends on the rows of a batch, so the reference takes the ranks' halves too."""
    parts, whole = given(16, 64), given(16, 64)
    dl.SupervisedRunner().train(**parts)
    for count, (features, labels) in enumerate(whole["loaders"]["train"], 1):
        with torch.autocast("cpu", torch.bfloat16):
            logits = whole["model"](features)
        (F.cross_entropy(logits.float(), labels) / 2).backward()
        if count % 2 == 0:
            whole["optimizer"].step()
            whole["optimizer"].zero_grad()
    assert_close(parts["model"], whole["model"].state_dict())


def refuse(reason, loss=lambda model, features: model(features).sum(), **changes):
    class Custom(dl.Runner):
        def handle_batch(self, batch):
            loss(self.model, batch[0]).backward()
            raise AssertionError(f"not refused: {reason}")

    with pytest.raises(UnsupportedError, match=f"{reason}.*\n.*--trainer.strategy ddp"):
        Custom().train(**training(**changes))


def unfit_parts_are_refused():
    model = make_model()
    refuse("LBFGS is none of", model=model, optimizer=torch.optim.LBFGS(model.parameters()))
    refuse("outside the runner's model", optimizer=torch.optim.SGD(model.parameters()))
    optimizer = torch.optim.SGD(model.parameters())
    models = {"one": model, "other": nn.Sequential(model[0])}
    with pytest.raises(UnsupportedError, match="belongs to 2 models"):
        dl.SupervisedRunner().train(model=models, optimizer=optimizer, loaders=given(8)["loaders"])
    model[0].weight.register_hook(torch.sign)
    refuse("`0.weight` has a gradient hook", model=model)
    model.scale = nn.Parameter(torch.tensor(1.0))
    refuse("`scale` is a scalar", model=model)
    refuse("sparse gradients", model=nn.Embedding(4, 4, sparse=True))


def unfit_batches_are_refused():
    class WithSideLoss(nn.Linear):
        def forward(self, features):
            self.side_loss = self.bias.sum()
            return super().forward(features)

    def side_loss(model, features):
        model(features)
        return model.side_loss

    def penalised(model, features):
        return model(features).sum() + model[0].weight.square().sum()

    def slope(model, features):
        return torch.autograd.grad(model(features.requires_grad_()).sum(), features)

    outside = "outside a call of its model"
    refuse(outside, lambda model, features: model.memory(features), model=Awkward())
    refuse(outside, penalised)
    refuse("autograd.grad", slope)
    refuse("no tensor that the model returned", side_loss, model=WithSideLoss(4, 4))
    limited = nn.Embedding(4, 4, max_norm=0.1)
    refuse("changes its own weights", lambda model, _: model(torch.arange(4)), model=limited)
    weight = (model := make_model())[0].weight
    alias = weight.data
    refuse("kept it from before", lambda *_: weight.sum(), model=model)
    assert alias.shape == (8, 4)
    with pytest.raises(UnsupportedError, match="after that loader failed"):
        copy.deepcopy(model.state_dict())


def ranks_that_part_ways_are_refused():
    class Forking(nn.Module):
        def __init__(self):
            super().__init__()
            self.left, self.right = nn.Linear(4, 4), nn.Linear(4, 4)

        def forward(self, features):
            return (self.left, self.right)[RANK](features)

    blocks = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    refuse("calls block", lambda model, features: model[RANK](features), model=blocks)
    refuse("reaches certain parameters", model=Forking())
    on_first_rank = After(lambda runner: RANK or runner.model.state_dict())
    with pytest.raises(UnsupportedError, match="but another does not"):
        dl.SupervisedRunner().train(**given(16), callbacks=[on_first_rank])


if __name__ == "__main__":
    for scenario in sys.argv[1:]:
        globals()[scenario]()
        print(f"rank {RANK} passed {scenario}\n", end="", flush=True)
