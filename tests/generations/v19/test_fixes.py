"""What Catalyst 19.11 got wrong, and the right value."""

from pathlib import Path

import numpy as np
import pytest
import torch
from bridge.compat.v19.dl.callbacks import InferCallback

import bridge
from bridge.compat.v19 import dl
from tests.parts import (
    assert_same,
    make_loaders,
    make_model,
    plain_loop,
    rows,
    scalars,
    training,
)
from tests.projects import write_project

pytestmark = pytest.mark.usefixtures("folder")


def train(arguments, **more):
    runner = dl.SupervisedRunner()
    runner.train(**arguments, **more)
    return runner


def test_epoch_curves_hold_the_means_of_the_batch_curves():
    train(training(), logdir="logs", num_epochs=2)
    curves = scalars("logs/train_log")
    batches = np.reshape([value for _, value in curves["loss/batch"]], (2, 5))
    assert [step for step, _ in curves["loss/epoch"]] == [1, 2]
    assert [value for _, value in curves["loss/epoch"]] == pytest.approx(batches.mean(axis=1))


def test_pruning_epoch_1_spares_epoch_10():
    class Rising(dl.Callback):
        def on_batch_end(self, state):
            state.metrics.add_batch_value("epoch", state.epoch)

    callbacks = [Rising(0), dl.CheckpointCallback(save_n_best=9)]
    ranking = {"main_metric": "epoch", "minimize_metric": False}
    train(training(), logdir="logs", num_epochs=10, callbacks=callbacks, **ranking)
    kept = {path.name for path in Path("logs/checkpoints").glob("train.*")}
    assert kept == {f"train.{n}{full}.pth" for n in range(2, 11) for full in ("", "_full")}


@pytest.mark.parametrize("method", ["get_model", "get_optimizer", "get_loaders", "get_callbacks"])
def test_an_error_while_building_comes_out_as_it_is(method):
    configs = write_project(f"Experiment.{method} = lambda *args: 1 / 0")
    with pytest.raises(ZeroDivisionError):
        bridge.fit(*configs)


def test_logged_rate_is_the_one_in_force():
    given = training()
    scheduler = torch.optim.lr_scheduler.StepLR(given["optimizer"], 1, gamma=0.5)
    runner = train(given, scheduler=scheduler, num_epochs=2)
    assert runner.state.metrics.epoch_values["train"]["_base/lr"] == 0.1


def test_rescue_checkpoint_is_readable_and_the_decay_is_back():
    class Fuse(dl.Callback):
        def on_batch_start(self, state):
            if state.epoch == 1:
                raise ZeroDivisionError

    given = training()
    given["optimizer"].param_groups[0]["weight_decay"] = 0.1
    with pytest.raises(ZeroDivisionError):
        train(given, logdir="logs", num_epochs=2, callbacks=[Fuse(0)])
    rescued = torch.load("logs/checkpoints/train.2.exception_ZeroDivisionError.pth")
    assert_same(given["model"], rescued["model_state_dict"])
    assert rescued["optimizer_state_dict"]["param_groups"][0]["weight_decay"] == 0.1


@pytest.mark.parametrize("callbacks", [list, lambda: [dl.CheckpointCallback(2)]])
def test_resume_with_a_list_of_callbacks_runs_num_epochs_more(callbacks):
    train(training(), logdir="first")
    given, resume = training(), "first/checkpoints/last_full.pth"
    train(given, logdir="second", num_epochs=2, resume=resume, callbacks=callbacks())
    assert_same(given["model"], plain_loop(training(), 3)[-1])


def test_resume_from_weights_alone_starts_a_new_optimizer():
    first = train(training(), logdir="first")
    given = training()
    with pytest.warns(UserWarning, match="weights alone"):
        train(given, logdir="second", resume="first/checkpoints/last.pth")
    assert_same(given["model"], plain_loop(training(model=first.model), 1, first_epoch=2)[0])


def test_a_scheduler_gets_the_optimizer_of_its_key_or_the_one_it_names():
    optimizer = {"optimizer": "SGD", "lr": 1.0}
    halving = {"scheduler": "StepLR", "step_size": 1, "gamma": 0.5}
    stage = {
        "optimizer_params": {"_key_value": True, "a": optimizer, "b": optimizer},
        "scheduler_params": {"_key_value": True, "b": halving, "x": {**halving, "_optimizer": "a"}},
    }
    experiment = dl.ConfigExperiment({"stages": {"train": stage}})
    _, optimizers, schedulers = experiment.get_experiment_components(make_model(), "train")
    assert schedulers["b"].optimizer is optimizers["b"]
    assert schedulers["x"].optimizer is optimizers["a"]


def test_a_null_callback_an_argument_called_name_and_a_yaml_file():
    overlay = {
        "model_params": {"name": "mine"},
        "stages": {"train": {"callbacks_params": {"saver": None}}},
    }
    runner = bridge.fit(*write_project(overlay=overlay, suffix=".yaml"))
    assert (runner.model.name, list(runner.callbacks)) == ("mine", ["loss", "optimizer"])


def test_a_plain_dict_of_callbacks_and_no_logdir(folder):
    given = training()
    runner = train(given, logdir=None, callbacks={"accuracy": dl.AccuracyCallback()})
    assert "accuracy01" in runner.state.metrics.valid_values
    assert_same(given["model"], plain_loop(training(), 1)[0])
    assert not list(folder.iterdir())


def test_without_a_logdir_a_stage_still_starts_from_the_best_epoch():
    stages = {"data_params": {"shift": 1}, "train": {"state_params": {"num_epochs": 3}}, "next": {}}
    configs = write_project(overlay={"stages": stages})
    on_disk = bridge.fit(*configs).model.state_dict()
    assert_same(bridge.fit(*configs, logdir="none").model, on_disk)


def test_infer_callback_makes_its_folder():
    model = make_model().eval()
    loaders = {"test": make_loaders()["valid"]}
    dl.SupervisedRunner().infer(model, loaders, callbacks=[InferCallback(out_prefix="a/b")])
    expected = model(rows(12, seed=1).tensors[0]).detach()
    torch.testing.assert_close(torch.from_numpy(np.load("a/b/test.logits.npy")), expected)


def test_verbose_of_a_torch_scheduler_is_left_out():
    scheduler = {"scheduler": "ReduceLROnPlateau", "verbose": True, "patience": 3}
    with pytest.warns(UserWarning, match="`verbose`"):
        runner = bridge.fit(*write_project(overlay={"stages": {"scheduler_params": scheduler}}))
    assert runner.state.scheduler.patience == 3


@pytest.mark.parametrize(
    ("overlay", "flags", "warning"),
    [
        ({"args": {"seed": 5}}, {}, "`seed: 5` loses"),
        ({"stages": {"train": {"optimiser_params": {}}}}, {}, "did you mean `optimizer_params`"),
        ({"stages": {"callbacks_params": {"optimizer": {"accumulation_steps": 3}}}}, {}, "every 2"),
    ],
)
def test_a_kept_quirk_that_surprises_is_pointed_out(overlay, flags, warning):
    with pytest.warns(UserWarning, match=warning):
        bridge.fit(*write_project(overlay=overlay), **flags)
