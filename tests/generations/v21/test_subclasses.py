"""Users' runners, engines and callbacks on 21.x, and a runner under the user's Trainer."""

import lightning
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import bridge
from bridge.compat.v21 import dl
from bridge.errors import UnsupportedError
from tests.parts import assert_same, plain_loop, training


def trainer(**options):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return lightning.Trainer(accelerator="cpu", enable_model_summary=False, **quiet, **options)


class Events(dl.Callback):
    def __init__(self):
        super().__init__(dl.CallbackOrder.External)
        self.seen = []

    def on_stage_start(self, runner):
        self.seen.append(("stage of", runner.stage_epoch_len))

    def on_stage_end(self, runner):
        self.seen.append(("stage end", runner.global_epoch_step))

    def on_experiment_end(self, runner):
        self.seen.append("experiment end")


@pytest.mark.parametrize(("name", "first_seed"), [("21.09", 0), ("21.10", 1)])
def test_an_override_of_run_batch_that_steps_by_itself_trains(release, name, first_seed):
    class Runner(dl.Runner):
        def handle_batch(self, batch):
            raise AssertionError("`_run_batch` does not call it")

        def _run_batch(self):
            self._run_event("on_batch_start")
            if self.is_train_loader:
                self.criterion(self.model(self.batch[0]), self.batch[1]).backward()
                self.optimizer.step()
                self.optimizer.zero_grad()
            self._run_event("on_batch_end")

    release(name)
    runner = Runner()
    runner.train(**training(), num_epochs=2)
    assert_same(runner.model, plain_loop(training(), 2, first_epoch=first_seed)[-1])


@pytest.mark.parametrize("method", ["_run_epoch", "_run_loader"])
def test_an_override_of_the_loop_is_refused(method):
    runner = type("Runner", (dl.SupervisedRunner,), {method: lambda self: None})()
    with pytest.raises(UnsupportedError, match=f"overrides `{method}`"):
        runner.train(**training())


def test_a_stage_with_a_loop_of_its_own_is_refused():
    class Runner(dl.SupervisedRunner):
        def _run_stage(self, rank=-1, world_size=1):
            self._run_event("on_stage_start")
            self._run_epoch()

    with pytest.raises(UnsupportedError, match="Lightning owns the loop"):
        Runner().train(**training())


def test_an_engine_of_the_users_does_the_backward_pass():
    class Halving(dl.DeviceEngine):
        def backward_loss(self, loss, model, optimizer):
            (loss / 2).backward()

    runner = dl.SupervisedRunner()
    runner.train(**training(lr=0.4), engine=Halving())
    assert_same(runner.model, plain_loop(training(lr=0.2), 1)[-1])


def test_the_rate_finder_sweeps_and_interrupts():
    arguments = training(lr=0.01)
    with pytest.raises(KeyboardInterrupt):
        dl.SupervisedRunner().train(**arguments, callbacks=[dl.LRFinder(1.0, num_steps=2)])
    assert arguments["optimizer"].param_groups[0]["lr"] == pytest.approx(1.0)


def test_the_flags_add_their_callbacks():
    runner = dl.SupervisedRunner()
    flags = dict.fromkeys(("check", "timeit", "overfit", "profile"), True)
    runner.train(**training(), num_epochs=5, **flags)
    assert (runner.global_epoch_step, runner.global_batch_step) == (3, 3 * (3 + 2))
    assert runner.batch_metrics["_timer/_fps"] > 0
    assert runner.callbacks["_profile"].stats


def test_a_self_supervised_runner_compares_the_projections_of_two_views():
    class Encoder(nn.Linear):
        def forward(self, features):
            return features, super().forward(features)

    views, model = torch.randn(3, 6, 4), Encoder(4, 2)
    runner = dl.SelfSupervisedRunner()
    loaders = {"valid": DataLoader(TensorDataset(*views), batch_size=6)}
    runner.train(model=model, criterion=nn.MSELoss(), loaders=loaders)
    expected = nn.functional.mse_loss(model(views[1])[1], model(views[2])[1])
    assert runner.loader_metrics["loss"] == pytest.approx(expected.item())
    assert torch.equal(runner.batch["embedding_origin"], views[0])


def test_a_wrapped_runner_trains_alike_and_ends_its_experiment():
    runner, events = dl.SupervisedRunner(), Events()
    fitting = trainer(max_epochs=2)
    fitting.fit(bridge.wrap(runner, **training(), callbacks=[events]))
    assert_same(runner.model, plain_loop(training(), 2)[-1])
    assert events.seen == [("stage of", 2), ("stage end", 2), "experiment end"]
    assert fitting.global_step == 10
    assert fitting.callback_metrics["valid/loss"] == pytest.approx(runner.loader_metrics["loss"])


def test_a_runner_of_several_stages_is_refused_by_a_trainer():
    class Runner(dl.SupervisedRunner):
        stages = ("first", "second")

    with pytest.raises(UnsupportedError, match="runs one stage"):
        trainer(max_epochs=1).fit(bridge.wrap(Runner(), **training()))
