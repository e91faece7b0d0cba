"""Anything that works in a plain PyTorch loop works under the runtime, to the same weights."""

import dataclasses
import signal

import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset

from bridge.compat.v19 import dl as dl19
from bridge.compat.v22 import dl as dl22
from bridge.errors import UnsupportedError
from tests.parts import assert_same, make_loaders, make_model, plain_loop, rows, training

pytestmark = pytest.mark.usefixtures("folder")
generations = pytest.mark.parametrize("dl", [dl19, dl22], ids=["19", "22"])


class Stream(IterableDataset):
    """Draws from the generator that dropout uses, so one batch fetched early shows."""

    def __iter__(self):
        for features, label in rows(30):
            yield features + torch.randn(4), label


class Understated(Stream):
    def __len__(self):
        return 9


class Overstated(Stream):
    def __len__(self):
        return 90


@generations
@pytest.mark.filterwarnings("ignore:Length of IterableDataset")
@pytest.mark.parametrize("dataset", [Stream, Understated, Overstated])
def test_a_loader_runs_to_exhaustion_whatever_its_length_says(dl, dataset):
    class Count(dl.Callback):
        batches = 0

        def on_batch_end(self, _):
            self.batches += 1

    def arguments():
        return training(loaders={name: DataLoader(dataset(), 8) for name in ("train", "valid")})

    given, count = arguments(), Count(0)
    dl.SupervisedRunner().train(**given, num_epochs=2, callbacks=[count])
    assert_same(given["model"], plain_loop(arguments(), 2)[-1])
    assert count.batches == 16


@generations
def test_a_list_of_batches_is_a_loader(dl):
    def arguments():
        return training(
            loaders={name: list(DataLoader(rows(20), 8)) for name in ("train", "valid")}
        )

    given = arguments()
    dl.SupervisedRunner().train(**given)
    assert_same(given["model"], plain_loop(arguments(), 1)[0])


def test_a_batch_may_be_any_object():
    @dataclasses.dataclass
    class Batch:
        rows: torch.Tensor

    class Runner(dl22.Runner):
        def handle_batch(self, batch):
            seen.append((type(batch), self.batch_size))

    seen = []
    Runner().train(model=make_model(), loaders={"train": [Batch(torch.zeros(5, 4)), None]})
    assert seen == [(Batch, 5), (type(None), 1)]


@generations
def test_an_optimizer_whose_step_takes_no_closure(dl):
    class Bare(torch.optim.SGD):
        def step(self):
            super().step()

    given = training()
    given["optimizer"] = Bare(given["model"].parameters(), lr=0.2, momentum=0.5)
    dl.SupervisedRunner().train(**given)
    assert_same(given["model"], plain_loop(training(), 1)[0])


def test_an_optimizer_that_needs_its_closure():
    def step(model, optimizer, batch):
        def closure():
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(batch[0]), batch[1])
            loss.backward()
            return loss

        return optimizer.step(closure).item()

    class Runner(dl22.Runner):
        def handle_batch(self, batch):
            losses.append(step(self.model, self.optimizer, batch))

    losses, batch = [], rows(20).tensors
    model, twin = make_model(dropout=0), make_model(dropout=0)
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3)
    Runner().train(model=model, optimizer=optimizer, loaders={"train": [batch]})
    assert losses == [step(twin, torch.optim.LBFGS(twin.parameters(), max_iter=3), batch)]
    assert_same(model, twin.state_dict())


def test_an_optimizer_and_scheduler_made_in_the_middle_of_a_run():
    class Restart(dl19.Callback):
        def on_epoch_start(self, state):
            state.optimizer = torch.optim.SGD(state.model.parameters(), lr=0.2, momentum=0.5)

        def on_loader_start(self, state):
            torch.optim.lr_scheduler.StepLR(state.optimizer, 1)

    given, twin = training(), make_model()
    dl19.SupervisedRunner().train(**given, num_epochs=2, callbacks=[Restart(0)])
    for epoch in (1, 2):
        plain_loop(training(model=twin), 1, first_epoch=epoch)
    assert_same(given["model"], twin.state_dict())


def test_gradients_left_by_an_earlier_run_are_kept():
    def with_gradients():
        arguments = training()
        for parameter in arguments["model"].parameters():
            parameter.grad = torch.ones_like(parameter)
        return arguments

    given = with_gradients()
    dl22.SupervisedRunner().train(**given)
    assert_same(given["model"], plain_loop(with_gradients(), 1)[0])


@generations
@pytest.mark.parametrize(
    "event", ["on_epoch_start", "on_loader_start", "on_batch_end", "on_epoch_end"]
)
@pytest.mark.parametrize("kind", [StopIteration, KeyboardInterrupt])
def test_exceptions_that_lightning_would_swallow_reach_the_caller(dl, event, kind):
    def fail(_):
        raise kind("mine")

    callback = dl.Callback(0)
    setattr(callback, event, fail)
    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(kind, match="mine"):
        dl.SupervisedRunner().train(**training(), callbacks=[callback])
    assert signal.getsignal(signal.SIGINT) is handler


@generations
@pytest.mark.parametrize("method", ["_run_loader", "_run_epoch"])
def test_an_override_of_the_loop_is_refused_with_its_line(dl, method):
    runner = type("Mine", (dl.SupervisedRunner,), {method: lambda self, *args: None})()
    with pytest.raises(UnsupportedError, match=rf"test_loop.py:\d+: Mine overrides `{method}`"):
        runner.train(**training())


@generations
def test_zero_epochs_train_nothing(dl):
    given = training()
    dl.SupervisedRunner().train(**given, num_epochs=0)
    assert_same(given["model"], make_model().state_dict())


def test_an_epoch_without_a_training_loader_is_validated():
    runner = dl22.SupervisedRunner()
    periods = dl22.PeriodicLoaderCallback("valid", "loss", True, train=2)
    runner.train(**training(), num_epochs=3, callbacks=[periods])
    ran = [sorted(it.keys() - {"_epoch_"}) for it in runner.experiment_metrics.values()]
    assert ran == [["valid"], ["train", "valid"], ["valid"]]


def test_a_run_without_training_has_all_its_epochs():
    runner = dl22.SupervisedRunner()
    runner.train(model=make_model(), loaders={"valid": make_loaders()["valid"]}, num_epochs=3)
    assert (runner.epoch_step, runner.batch_step) == (3, 6)


def test_a_callback_may_evaluate_with_another_runner():
    class Nested(dl22.Callback):
        def on_epoch_end(self, runner):
            accuracy = dl22.AccuracyCallback("logits", "targets")
            inner = dl22.SupervisedRunner()
            scores.append(inner.evaluate_loader(runner.loaders["valid"], [accuracy], runner.model))

    scores, given = [], training()
    dl22.SupervisedRunner().train(**given, num_epochs=2, callbacks=[Nested(100)])
    assert len(scores) == 2
    assert_same(given["model"], plain_loop(training(), 2)[-1])
