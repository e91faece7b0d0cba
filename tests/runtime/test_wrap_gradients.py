"""The Trainer's clipping, accumulation and backward hooks, against plain PyTorch."""

from functools import partial
from pathlib import Path

import lightning
import pytest
import torch
from lightning.pytorch.plugins import MixedPrecision
from torch import nn
from torch.nn.utils import clip_grad_norm_, clip_grad_value_
from torch.utils.data import DataLoader

from bridge.errors import BridgeError
from bridge.settings import trainer_options
from tests.each_generation import every_generation, module, train
from tests.parts import assert_same, make_model, rows, training
from tests.runtime.wrapping import own_runner, plain_training, step, trainer, wrapped

pytestmark = pytest.mark.usefixtures("folder")
BY_NORM = partial(clip_grad_norm_, max_norm=0.1)
CLIPS = {"norm": BY_NORM, "value": partial(clip_grad_value_, clip_value=0.1)}


class Stream:
    def __init__(self, loader):
        self.loader, self.batch_size = loader, loader.batch_size

    def __iter__(self):
        return iter(self.loader)


@every_generation
@pytest.mark.parametrize("algorithm", CLIPS)
def test_clipping(generation, algorithm):
    arguments, clip = training(), {"gradient_clip_algorithm": algorithm, "gradient_clip_val": 0.1}
    trainer(max_epochs=2, **clip).fit(wrapped(generation, arguments))
    expected = plain_training(generation, training(), 2, clip=CLIPS[algorithm])[-1]
    assert_same(arguments["model"], expected)
    unclipped = plain_training(generation, training(), 2)[-1]
    assert not torch.equal(expected["0.weight"], unclipped["0.weight"])


@every_generation
def test_accumulation_averages_and_steps_at_an_epochs_end(generation):
    arguments, fitter = training(), trainer(max_epochs=2, accumulate_grad_batches=3)
    fitter.fit(wrapped(generation, arguments))
    assert_same(arguments["model"], plain_training(generation, training(), 2, accumulate=3)[-1])
    assert fitter.global_step == 4


@every_generation
def test_both_as_options_of_a_command(generation):
    arguments = training()
    with trainer_options(lambda: {"accumulate_grad_batches": 2, "gradient_clip_val": 0.1}):
        train(generation, arguments, num_epochs=2)
    assert_same(arguments["model"], plain_training(generation, training(), 2, 2, BY_NORM)[-1])


@pytest.mark.parametrize("generation", [19, 20])
@pytest.mark.parametrize("as_loader", [lambda loader: loader, Stream], ids=["sized", "stream"])
def test_decoupled_decay_is_applied_once_for_each_step(generation, as_loader):
    arguments = training(
        callbacks=[module(generation).OptimizerCallback(decouple_weight_decay=True)]
    )
    arguments["optimizer"].param_groups[0]["weight_decay"] = 0.1
    arguments["loaders"]["train"] = as_loader(arguments["loaders"]["train"])
    fitter = trainer(max_epochs=2, accumulate_grad_batches=3)
    fitter.fit(wrapped(generation, arguments))
    assert_same(arguments["model"], plain_training(generation, training(), 2, 3, decay=0.1)[-1])
    assert fitter.global_step == 4


def test_a_limit_on_batches_closes_the_window():
    arguments, plain = training(), training()
    arguments["loaders"]["train"] = DataLoader(rows(40), 8)
    plain["loaders"]["train"] = DataLoader(torch.utils.data.Subset(rows(40), range(24)), 8)
    fitter = trainer(max_epochs=2, accumulate_grad_batches=2, limit_train_batches=3)
    fitter.fit(wrapped(22, arguments))
    assert_same(arguments["model"], plain_training(22, plain, 2, accumulate=2)[-1])


def test_max_steps_counts_steps_not_batches():
    fitter, runner = trainer(max_steps=2, accumulate_grad_batches=2), module(22).SupervisedRunner()
    fitter.fit(wrapped(22, runner=runner))
    assert (fitter.global_step, runner.batch_step) == (2, 4 + 2)


@pytest.mark.parametrize("generation", [20, 21, 22])
@pytest.mark.parametrize("to_none", [True, False])
def test_the_runners_own_clipping_acts_on_the_accumulated_gradients(generation, to_none):
    def clip_and_step(model, optimizer, loss):
        optimizer.zero_grad(to_none)
        loss.backward()
        BY_NORM(model.parameters())
        optimizer.step()

    arguments, runner = training(), own_runner(generation, clip_and_step)
    trainer(max_epochs=2, accumulate_grad_batches=2).fit(wrapped(generation, arguments, runner))
    assert_same(arguments["model"], plain_training(generation, training(), 2, 2, BY_NORM)[-1])


def test_each_of_two_optimizers_accumulates_only_what_it_would_step_on():
    def parts():
        torch.manual_seed(0)
        models = {"maker": nn.Linear(4, 4), "critic": nn.Linear(4, 1)}
        return models, {key: torch.optim.SGD(net.parameters(), 0.1) for key, net in models.items()}

    def losses(models, real):
        maker, critic = models.values()
        yield "critic", (critic(maker(real).detach()) - critic(real)).pow(2).mean()
        yield "maker", -critic(maker(real)).mean()

    class Adversarial(module(22).Runner):
        def handle_batch(self, batch):
            for key, loss in losses(self.model, batch[0]):
                self.optimizer[key].zero_grad()
                loss.backward()
                self.optimizer[key].step()

    (models, optimizers), loader = parts(), DataLoader(rows(32), 8)
    arguments = {"model": models, "optimizer": optimizers, "loaders": {"train": loader}}
    trainer(max_epochs=1, accumulate_grad_batches=2).fit(wrapped(22, arguments, Adversarial()))
    expected, optimizers = parts()
    for number, (real, _) in enumerate(loader, 1):
        for key, loss in losses(expected, real):
            (loss / 2).backward(inputs=list(expected[key].parameters()))
            if number % 2 == 0:
                optimizers[key].step()
                optimizers[key].zero_grad()
    for key, model in models.items():
        assert_same(model, expected[key].state_dict())


def test_with_a_loss_scaler_hooks_and_clipping_see_true_gradients():
    seen, arguments = [], training(model=make_model(0.0))
    norm = lambda: nn.utils.get_total_norm([p.grad for p in arguments["model"].parameters()])  # noqa: E731
    hooks = lightning.pytorch.callbacks.LambdaCallback(
        on_before_backward=lambda trainer, module, loss: seen.append(loss.item()),
        on_after_backward=lambda trainer, module: seen.append(norm().item()),
    )
    plugin = MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu", init_scale=1024))
    options = {"accumulate_grad_batches": 2, "gradient_clip_val": 0.1, "callbacks": [hooks]}
    fitter = trainer(max_epochs=2, plugins=[plugin], **options)
    fitter.fit(wrapped(22, arguments, own_runner(22, step)))
    expected = plain_training(22, training(model=make_model(0.0)), 2, 2, BY_NORM)[-1]
    torch.testing.assert_close(arguments["model"].state_dict(), expected, atol=1e-3, rtol=0)
    assert len(seen) == 20 and max(seen) < 2
    assert fitter.precision_plugin is plugin and plugin.scaler.get_scale() == 1024


def test_clipping_reaches_a_closure():
    def by_closure(model, optimizer, loss):
        optimizer.step(loss.backward)
        optimizer.zero_grad()

    arguments = training()
    trainer(max_epochs=1, gradient_clip_val=0.1).fit(
        wrapped(22, arguments, own_runner(22, by_closure))
    )
    assert_same(arguments["model"], plain_training(22, training(), 1, clip=BY_NORM)[-1])


@pytest.mark.parametrize("generation", [20, 21, 22])
@pytest.mark.parametrize("is_own", [True, False])
def test_each_backward_pass_reaches_the_hooks_once(generation, is_own):
    calls = []
    names = ("on_before_backward", "on_after_backward", "on_before_optimizer_step")
    hooks = {name: lambda *_, name=name: calls.append(name) for name in names}
    runner = own_runner(generation, step) if is_own else None
    fitter = trainer(max_epochs=1, callbacks=[lightning.pytorch.callbacks.LambdaCallback(**hooks)])
    fitter.fit(wrapped(generation, runner=runner))
    assert calls == list(names) * 5


def assert_refused_untrained(generation, options, *words, runner=None, **more):
    arguments = training(**more)
    with pytest.raises(BridgeError) as raised:
        trainer(max_epochs=1, **options).fit(wrapped(generation, arguments, runner))
    assert all(word in str(raised.value) for word in (*options, *words))
    assert_same(arguments["model"], make_model().state_dict())


@every_generation
def test_a_callback_that_accumulates_too_is_named(generation):
    keys = {"metric_key": "loss"} if generation > 20 else {}
    callbacks = [module(generation).OptimizerCallback(accumulation_steps=3, **keys)]
    words = "`accumulation_steps` of OptimizerCallback"
    assert_refused_untrained(generation, {"accumulate_grad_batches": 2}, words, callbacks=callbacks)


@every_generation
def test_a_callback_that_clips_too_is_named(generation):
    settings = {"grad_clip_params": {"func": "clip_grad_norm_", "max_norm": 1.0}}
    if generation > 20:
        settings = {"metric_key": "loss", "grad_clip_fn": BY_NORM}
    callbacks = [module(generation).OptimizerCallback(**settings)]
    words = "`grad_clip_params` of OptimizerCallback"
    assert_refused_untrained(generation, {"gradient_clip_val": 1.0}, words, callbacks=callbacks)


@pytest.mark.parametrize("clip", CLIPS.values(), ids=CLIPS)
def test_a_line_that_clips_too_is_named(clip):
    def clip_and_step(model, optimizer, loss):
        loss.backward()
        clip(model.parameters())
        optimizer.step()

    line = f"{Path(__file__).name}:{clip_and_step.__code__.co_firstlineno + 2}"
    runner = own_runner(22, clip_and_step)
    assert_refused_untrained(22, {"gradient_clip_val": 1.0}, line, runner=runner)


def test_a_runner_that_accumulates_too_is_named():
    def every_other(model, optimizer, loss):
        loss.backward()
        if runner.loader_batch_step % 2 == 0:
            optimizer.step()
            optimizer.zero_grad()

    line = f"{Path(__file__).name}:{every_other.__code__.co_firstlineno + 1}"
    runner = own_runner(22, every_other)
    assert_refused_untrained(22, {"accumulate_grad_batches": 2}, line, runner=runner)


@pytest.mark.parametrize("option", [{"accumulate_grad_batches": 2}, {"gradient_clip_val": 1.0}])
def test_an_optimizer_that_the_runner_was_not_given_is_refused(option):
    runner = own_runner(
        22, lambda model, _, loss: step(model, torch.optim.Adam(model.parameters()), loss)
    )
    assert_refused_untrained(22, option, "Adam", runner=runner)


def test_accumulating_for_a_closure_is_refused():
    runner = own_runner(22, lambda model, optimizer, loss: optimizer.step(loss.backward))
    assert_refused_untrained(22, {"accumulate_grad_batches": 2}, "closure", runner=runner)


def test_the_projects_clipping_is_refused_where_it_would_miss_a_streams_last_step():
    clipping = module(22).OptimizerCallback("loss", grad_clip_fn=BY_NORM)
    parts = {"callbacks": [clipping], "loaders": {"train": Stream(DataLoader(rows(40), 8))}}
    assert_refused_untrained(22, {"accumulate_grad_batches": 2}, "no length", **parts)


def test_optimizers_that_take_turns_each_have_their_own_window():
    class Alternating(module(22).Runner):
        def handle_batch(self, batch):
            key = "ab"[self.batch_step % 2]
            step(None, self.optimizer[key], self.model[key](torch.ones(1)).sum())

    models = {key: nn.Linear(1, 1, bias=False) for key in "ab"}
    first = {key: model.weight.item() for key, model in models.items()}
    optimizers = {key: torch.optim.SGD(net.parameters(), 1.0) for key, net in models.items()}
    loaders = {"train": DataLoader(rows(40), 4)}
    arguments = {"model": models, "optimizer": optimizers, "loaders": loaders}
    fitter = trainer(max_epochs=1, accumulate_grad_batches=2)
    fitter.fit(wrapped(22, arguments, Alternating()))
    # Five gradients of a half for each, in windows of two, two and one.
    assert fitter.global_step == 6
    assert [first[key] - models[key].weight.item() for key in "ab"] == pytest.approx([2.5, 2.5])
