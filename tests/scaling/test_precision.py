"""Mixed precision against PyTorch's own recipe. Each test has a twin that needs a GPU."""

import lightning
import pytest
import torch
from lightning.pytorch.plugins import MixedPrecision
from torch import nn
from torch.nn.utils import clip_grad_norm_, clip_grad_value_
from torch.utils.checkpoint import checkpoint

import bridge
from bridge.compat.v19 import dl as dl19
from bridge.compat.v20 import dl as dl20
from bridge.compat.v21 import dl as dl21
from bridge.compat.v22 import dl
from tests.parts import assert_same, make_model, rows

pytestmark = pytest.mark.usefixtures("folder")
needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
BATCHES = [rows(8, seed).tensors for seed in range(4)]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


def fit(device, runner, scale=1024.0, epochs=1, **arguments):
    """`scale=None` is bf16. Returns the Trainer."""
    scaler = scale and torch.amp.GradScaler(device, init_scale=scale, growth_interval=2)
    plugin = MixedPrecision("16-mixed" if scale else "bf16-mixed", device, scaler)
    trainer = lightning.Trainer(max_epochs=epochs, accelerator=device, devices=1, plugins=[plugin])
    arguments = {"criterion": nn.CrossEntropyLoss(), "loaders": {"train": BATCHES}, **arguments}
    trainer.fit(bridge.wrap(runner, **arguments))
    return trainer


def parts(device, optimizers=lambda model: [torch.optim.SGD(model.parameters(), lr=0.5)]):
    model = make_model(dropout=0).to(device)
    return model, optimizers(model)


def recipe(device, model, optimizers, clip, every=1, scale=1024.0):
    """The loop from PyTorch's manual: unscale, clip, step each, update once."""
    scaler = torch.amp.GradScaler(device, scale or 1, growth_interval=2, enabled=bool(scale))
    for number, (features, labels) in enumerate(BATCHES, 1):
        with torch.autocast(device, torch.float16 if scale else torch.bfloat16):
            logits = model(features.to(device))
        scaler.scale(nn.functional.cross_entropy(logits.float(), labels.to(device))).backward()
        if number % every == 0:
            for optimizer in optimizers:
                scaler.unscale_(optimizer)
            clip(model.parameters())
            for optimizer in optimizers:
                scaler.step(optimizer)
            scaler.update()
            model.zero_grad()
    return model.state_dict(), scaler.get_scale()


def by_norm(parameters):
    return clip_grad_norm_(parameters, 0.1)


class Manual(dl.Runner):
    """A bare backward, a clip of its own, and any number of optimizers."""

    every = 1

    def handle_batch(self, batch):
        features, labels = (it.to(self.engine.device) for it in batch)
        self.criterion(self.model(features), labels).backward()
        if self.batch_step % self.every == 0:
            by_norm(self.model.parameters())
            for optimizer in self.optimizer.values():
                optimizer.step()
            self.model.zero_grad()


@pytest.mark.parametrize("scale", [1024.0, None], ids=["fp16", "bf16"])
@pytest.mark.parametrize("every", [1, 2])
@pytest.mark.parametrize(
    "optimizers",
    [
        lambda model: [torch.optim.SGD(model.parameters(), lr=0.5)],
        lambda model: [torch.optim.Adam(model.parameters(), lr=0.01, fused=True)],
        lambda model: [torch.optim.SGD(model[it].parameters(), lr=0.5) for it in (0, 3)],
    ],
    ids=["one", "fused", "two"],
)
def test_a_users_own_backward_and_clip_follow_the_recipe(device, optimizers, every, scale):
    model, mine = parts(device, optimizers)
    runner = Manual()
    runner.every = every
    trainer = fit(device, runner, scale, model=model, optimizer=dict(enumerate(mine)))
    weights, final_scale = recipe(device, *parts(device, optimizers), by_norm, every, scale)
    assert_same(model, weights)
    assert scale is None or trainer.precision_plugin.scaler.get_scale() == final_scale > scale


def on_device(device):
    return {"train": [[it.to(device) for it in batch] for batch in BATCHES]}


def test_the_built_in_clip_sees_true_gradients_and_the_scaler_is_saved(device):
    model, (optimizer,) = parts(device)
    callbacks = [dl.BackwardCallback("loss", by_norm), dl.CheckpointCallback("old", mode="runner")]
    given = {"model": model, "optimizer": optimizer, "loaders": on_device(device)}
    trainer = fit(device, dl.SupervisedRunner(), **given, callbacks=callbacks)
    weights, scale = recipe(device, *parts(device), by_norm)
    assert_same(model, weights)
    assert (
        torch.load(trainer.checkpoint_callback.best_model_path)["MixedPrecision"]["scale"] == scale
    )

    resume = dl.CheckpointCallback("new", resume_runner="old/runner.last.pth")
    resumed = fit(device, dl.SupervisedRunner(), scale=2.0, **given, callbacks=[resume])
    assert resumed.precision_plugin.scaler.get_scale() == scale


@pytest.mark.parametrize("generation", [20, 21])
def test_accumulated_gradients_are_clipped_at_their_true_size(device, generation):
    """20.12 clips at the step, and 21.12 after each backward pass."""
    model, (optimizer,) = parts(device)
    if generation == 20:
        clip = {"func": "clip_grad_norm_", "max_norm": 0.1}
        stepper = dl20.OptimizerCallback(accumulation_steps=2, grad_clip_params=clip)
        runner, options = dl20.SupervisedRunner(), {"valid_loader": "train"}
    else:
        stepper = dl21.OptimizerCallback("loss", accumulation_steps=2, grad_clip_fn=by_norm)
        runner, options = dl21.SupervisedRunner(), {}
    given = {"model": model, "optimizer": optimizer, "loaders": on_device(device)}
    fit(device, runner, **given, callbacks=[stepper], **options)

    plain, (optimizer,) = parts(device)
    for number, (features, labels) in enumerate(on_device(device)["train"], 1):
        nn.functional.cross_entropy(plain(features), labels).backward()
        if generation == 21 or number % 2 == 0:
            by_norm(plain.parameters())
        if number % 2 == 0:
            optimizer.step()
            optimizer.zero_grad()
    # A step moves the weights by 0.05 in all, and fp16 has three digits.
    torch.testing.assert_close(model.state_dict(), plain.state_dict(), rtol=0, atol=2e-4)


def test_20_saves_the_scaler_and_resumes_with_or_without_it(device):
    def run(scale, **options):
        model, (optimizer,) = parts(device)
        given = {"model": model, "optimizer": optimizer, "loaders": on_device(device)}
        trainer = fit(device, dl20.SupervisedRunner(), scale, **given, **options)
        return trainer.precision_plugin.scaler.get_scale()

    assert run(8.0, logdir="first") == 32  # doubled after every second step
    saved = torch.load("first/checkpoints/last_full.pth")
    torch.save({key: it for key, it in saved.items() if "scaler" not in key}, "old.pth")
    assert run(2.0, resume="first/checkpoints/last_full.pth") == 32 * 4  # the epoch runs again
    assert run(2.0, resume="old.pth") == 2 * 4


@pytest.mark.parametrize("generation", [19, 22])
def test_an_overflow_skips_the_step_even_if_a_clip_hides_it(device, generation):
    model, (optimizer,) = parts(device)
    optimizer.param_groups[0]["weight_decay"] = 0.1
    if generation == 19:
        clip = dl19.OptimizerCallback({"func": "clip_grad_value_", "clip_value": 1})
    else:
        clip = dl.BackwardCallback("loss", clip_grad_value_, {"clip_value": 1})
    runner = (dl19 if generation == 19 else dl).SupervisedRunner()
    given = {"model": model, "optimizer": optimizer, "loaders": on_device(device)}
    trainer = fit(device, runner, scale=2.0**40, **given, callbacks=[clip])
    assert_same(model, parts(device)[0].state_dict())
    assert trainer.precision_plugin.scaler.get_scale() == 2.0**36


def test_autocast_covers_the_forward_pass_alone(device):
    class Watch(dl.Callback):
        def on_batch_end(self, runner):
            seen.add(("callback", torch.is_autocast_enabled(device), runner.batch["logits"].dtype))

    def watch_layer(layer, inputs, output):
        seen.add(("layer", torch.is_autocast_enabled(device), output.dtype))

    seen, (model, (optimizer,)) = set(), parts(device)
    model[0].register_forward_hook(watch_layer)
    given = {"model": model, "optimizer": optimizer, "loaders": on_device(device)}
    fit(device, dl.SupervisedRunner(), scale=None, **given, callbacks=[Watch(0)])
    assert seen == {("layer", True, torch.bfloat16), ("callback", False, torch.float32)}


@pytest.mark.parametrize("scale", [1024.0, None], ids=["fp16", "bf16"])
@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing_changes_nothing(device, scale, reentrant):
    class Recomputing(nn.Sequential):
        def forward(self, features):
            rest = lambda it: self[3](self[1](it))  # noqa: E731
            return checkpoint(rest, self[0](features), use_reentrant=reentrant)

    model, (optimizer,) = parts(device)
    fit(device, Manual(), scale, model=Recomputing(*model), optimizer={"only": optimizer})
    assert_same(model, recipe(device, *parts(device), by_norm, scale=scale)[0])
