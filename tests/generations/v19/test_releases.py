"""What no recording can show of the releases around 19.11: fixes, notices, refusals and hooks."""

import copy
import importlib
from pathlib import Path

import pytest
import torch
from torch import nn

import bridge
from bridge import releases
from bridge.errors import BridgeError
from tests.each_generation import dl_of
from tests.parts import assert_same, plain_loop, scalars, training
from tests.projects import write_project

pytestmark = pytest.mark.usefixtures("folder", "restore_release")


def train(runner, arguments, **more):
    runner.train(**arguments, **more)
    return runner


@pytest.mark.parametrize("release", [it.name for it in releases.RELEASES if it.generation == 19])
def test_every_release_trains_a_config_as_plain_pytorch_does(release):
    source = "Experiment.get_model = lambda *_: torch.load('start.pth', weights_only=False)"
    model = nn.Linear(4, 3)
    torch.save(model, "start.pth")
    whole = {"stages": {"data_params": {"batch_size": 24}}}
    runner = bridge.fit(*write_project(source, whole), catalyst=release)

    features, labels = runner.experiment.get_datasets("train")["train"].tensors
    nn.functional.cross_entropy(model(features), labels).backward()
    torch.optim.SGD(model.parameters(), lr=0.5).step()
    saved = torch.load("logs/checkpoints/best.pth")["model_state_dict"]
    torch.testing.assert_close(dict(saved), dict(model.state_dict()))


@pytest.mark.parametrize(
    ("release", "flag"),
    [("19.11.1", "amp"), ("20.2.4", "overfit"), ("20.2.4", "timeit"), ("20.2", "apex")],
)
def test_a_flag_of_a_later_release_is_refused(release, flag):
    with pytest.raises(BridgeError, match=f"has no --{flag}"):
        bridge.fit(*write_project(), catalyst=release, **{flag: True})


def test_autoresume_is_refused_before_it_came():
    with pytest.raises(BridgeError, match="has no --autoresume"):
        bridge.fit(*write_project(), catalyst="20.2.1", autoresume="last")


def test_autoresume_starts_afresh_and_then_runs_what_is_left():
    options = {"catalyst": "20.2.4", "autoresume": "last"}
    bridge.fit(*write_project(), num_epochs=2, **options)
    bridge.fit(*write_project(), num_epochs=3, **options)
    lines = Path("logs/log.txt").read_text().splitlines()
    assert [line.split(" * ")[0] for line in lines if "(train)" in line] == ["1/2", "2/2", "3/3"]


@pytest.mark.parametrize(
    ("release", "overlay", "warning"),
    [
        ("19.11.6", {"runner_params": {"input_key": "x"}}, "`runner_params`"),
        ("20.1", {"args": {"autoresume": "last"}}, "`autoresume`"),
        ("19.9.1", {"stages": {"data_params": {"loaders_params": {"valid": {}}}}}, "`loaders_p"),
        ("19.12", {"stages": {"data_params": {"samplers_params": {"valid": {}}}}}, "`samplers_p"),
    ],
)
def test_a_setting_that_the_release_ignored_is_reported(release, overlay, warning):
    source = "own = Experiment.get_datasets\n"
    source += "Experiment.get_datasets = lambda self, stage, **_: own(self, stage)"
    with pytest.warns(UserWarning, match=warning):
        bridge.fit(*write_project(source, overlay), catalyst=release)


@pytest.mark.parametrize(("release", "epochs"), [("19.11.6", 6), ("19.12", 4)])
@pytest.mark.filterwarnings("ignore:the config's `check")
def test_the_configs_check_counts_from_19_12(release, epochs):
    bridge.fit(*write_project(overlay={"args": {"check": True}}), catalyst=release, num_epochs=6)
    assert Path("logs/log.txt").read_text().count("(train)") == epochs


def test_the_optimizer_is_reloaded_from_the_full_checkpoint():
    """19.08.7 to 19.09.1 looked for it in `best.pth`, which no longer held it."""
    shared = {"optimizer_params": {"momentum": 0.9}}
    later = {
        "optimizer_params": {"load_from_previous_stage": True},
        "state_params": {"num_epochs": 0},
    }
    runner = bridge.fit(
        *write_project(overlay={"stages": {**shared, "later": later}}), catalyst="19.9.1"
    )
    saved = torch.load("logs/checkpoints/best_full.pth")["optimizer_state_dict"]["state"]
    assert saved
    torch.testing.assert_close(runner.state.optimizer.state_dict()["state"], saved)


def test_curves_are_complete_in_a_release_that_never_flushed_them():
    train(dl_of("19.7.4").SupervisedRunner(), training(), logdir="logs", num_epochs=2)
    assert len(scalars("logs/train_log")["loss/batch"]) == 10


def test_an_early_runner_may_fire_the_batch_events_itself():
    dl = dl_of("19.7.4")

    class Runner(dl.SupervisedRunner):
        def _run_batch(self, batch):
            self.state.input = batch = self._batch2device(batch, self.device)
            self._run_event("batch_start")
            self.state.output = self.predict_batch(batch)
            self._run_event("batch_end")

    (expected,) = plain_loop(training(), epochs=1)
    given = training()
    torch.manual_seed(43)
    assert_same(train(Runner(), given).model, expected)


def test_early_checkpoints_go_through_their_two_hooks():
    dl = dl_of("19.6.5")

    class Saver(dl.CheckpointCallback):
        def pack_checkpoint(self, **kwargs):
            return super().pack_checkpoint(**kwargs, note="mine")

        def save_checkpoint(self, logdir, checkpoint, is_best, save_n_best=5, **kwargs):
            super().save_checkpoint(f"{logdir}/own", checkpoint, is_best, save_n_best, **kwargs)

    train(dl.SupervisedRunner(), training(), logdir="logs", callbacks=[Saver()])
    assert torch.load("logs/own/checkpoints/train.0.pth")["note"] == "mine"


def test_early_callbacks_keep_their_hooks_and_positions():
    dl, seen = dl_of("19.7.4"), []

    class Loss(dl.CriterionCallback):
        def _add_loss_to_state(self, state, loss):
            super()._add_loss_to_state(state, loss)
            seen.append(list(state.loss))

    class Step(dl.OptimizerCallback):
        @staticmethod
        def grad_step(*, optimizer, optimizer_wd=0, grad_clip_fn=None):
            seen.append(optimizer_wd)

    given = training()
    given["optimizer"].param_groups[0]["weight_decay"] = 0.25
    callbacks = [Loss("targets", "logits", "loss", None, "main"), Step()]
    dl.SupervisedRunner().train(*given.values(), "logs", callbacks, None, 2)
    assert seen[:2] == [["main"], 0.25]
    assert seen.count(0.25) == 10


def test_a_failure_before_the_exception_event_still_gives_the_decay_back():
    dl = dl_of("19.7.4")

    class Failing(dl.Callback):
        def on_batch_end(self, state):
            raise KeyboardInterrupt

    given = training()
    given["optimizer"].param_groups[0]["weight_decay"] = 0.25
    with pytest.raises(KeyboardInterrupt):
        train(dl.SupervisedRunner(), given, callbacks=[Failing()], verbose=True)
    assert given["optimizer"].param_groups[0]["weight_decay"] == 0.25


@pytest.mark.parametrize(("release", "idle"), [("19.9.1", "forward"), ("19.10", "predict_batch")])
def test_a_forward_pass_that_the_release_does_not_train_through_is_reported(release, idle):
    runner = type("Runner", (dl_of(release).SupervisedRunner,), {idle: lambda self, batch: 1 / 0})()
    with pytest.warns(UserWarning, match=f"not through your runner's `{idle}`"):
        train(runner, training())


def test_mixup_that_trains_on_the_plain_loss_is_reported():
    with pytest.warns(UserWarning, match="never calls `_compute_loss` of MixupCallback"):
        dl_of("20.1").callbacks.MixupCallback()


@pytest.mark.parametrize(
    ("release", "module", "name"),
    [
        ("20.1.3", "dl.callbacks", "MixupCallback"),
        ("20.2.4", "contrib.dl.callbacks.cutmix_callback", "CutmixCallback"),
    ],
)
def test_mixing_callbacks_validate_on_the_plain_loss(release, module, name):
    dl, given = dl_of(release), training()
    mixing = getattr(importlib.import_module(f"catalyst.{module}"), name)()
    valid = torch.utils.data.DataLoader(given["loaders"]["valid"].dataset, batch_size=12)
    with pytest.warns(UserWarning, match="only loader"):
        runner = train(
            dl.SupervisedRunner(), given | {"loaders": {"valid": valid}}, callbacks=[mixing]
        )
    features, labels = valid.dataset.tensors
    expected = given["criterion"](given["model"](features), labels).item()
    assert runner.state.metric_manager.valid_values["loss"] == pytest.approx(expected)


def aggregated(release, **arguments):
    """The validation loss, and the aggregate of it and its double."""
    dl = dl_of(release)
    parts = [dl.CriterionCallback(prefix="one"), dl.CriterionCallback(prefix="two", multiplier=2)]
    total = dl.callbacks.CriterionAggregatorCallback("loss", {"one": 1, "two": 3}, **arguments)
    values = train(dl.SupervisedRunner(), training(), callbacks=[*parts, total]).state.metrics
    return values.valid_values["one"], values.valid_values["loss"]


def test_weighted_mean_divides_by_the_sum_of_the_weights():
    one, total = aggregated("20.2.4", loss_aggregate_fn="weighted_mean")
    assert total == pytest.approx(one * 7 / 4)


@pytest.mark.parametrize(("mode", "factor"), [("sum", 7), ("mean", 7 / 4)])
def test_a_plain_sum_or_mean_applies_weights_and_says_so(mode, factor):
    with pytest.warns(UserWarning, match="Catalyst ignored them"):
        one, total = aggregated("19.11.1", loss_aggregate_fn=mode)
    assert total == pytest.approx(one * factor)


def test_a_loss_of_one_output_needs_no_targets():
    dl, given = dl_of("20.1.1"), training(criterion=lambda logits: logits.sum() * 0 + 3)
    callbacks = [dl.callbacks.CriterionOutputOnlyCallback("logits")]
    assert (
        train(dl.SupervisedRunner(), given, callbacks=callbacks).state.metrics.valid_values["loss"]
        == 3
    )


def test_saved_gradients_are_those_of_the_last_step():
    dl, gradients = dl_of("20.2.4"), []
    plain_loop(training(), 1, lambda model: gradients.append(copy.deepcopy(model[0].weight.grad)))
    callbacks = [dl.OptimizerCallback(save_model_grads=True)]
    state = train(dl.SupervisedRunner(), training(), callbacks=callbacks).state
    assert torch.equal(torch.from_numpy(state.model_grads["0/weight"]), gradients[-1])


def test_a_runner_may_swap_its_loaders_for_an_epoch():
    dl = dl_of("20.2.4")

    class Runner(dl.SupervisedRunner):
        def _prepare_for_epoch(self, stage, epoch):
            if epoch == 1:
                self.loaders = {"valid": self.loaders["valid"]}

    (expected,) = plain_loop(training(), epochs=1)
    assert_same(train(Runner(), training(), num_epochs=2).model, expected)
