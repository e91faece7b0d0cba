"""What Catalyst 20.x got wrong, and the right value."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from bridge.compat.v20.contrib.nn import Lookahead

from bridge.compat.v20 import dl, utils
from tests.parts import assert_same, make_model, plain_loop, training, worsening_loaders

ROOT = Path(__file__).parents[3]


def train(arguments, **more):
    runner = dl.SupervisedRunner()
    runner.train(**arguments, **more)
    return runner


def weights(path):
    return torch.load(path)["model_state_dict"]


def test_autoresume_starts_afresh_then_it_and_resume_continue_in_the_saved_stage(command):
    shutil.copy(ROOT / "configs/digits.csv.gz", ".")
    shutil.copytree(ROOT / "configs/digits_20", "project")
    tune = {"optimizer_params": {"optimizer": "SGD"}, "stage_params": {"main_metric": "loss"}}
    Path("more.yml").write_text(json.dumps({"stages": {"tune": tune}}))

    def epochs_run(logdir, *flags):
        words = "project/config.yml", "more.yml", "--expdir", "project/src", "--logdir", logdir
        done = command("fit", *words, "--catalyst", "20.12", "--check", *flags)
        assert done.returncode == 0, done.stderr
        return [line.split()[3] for line in done.stdout.splitlines() if "(valid):" in line]

    assert epochs_run("logs", "--autoresume", "last") == ["1", "2", "3", "4"]
    assert epochs_run("logs", "--autoresume", "last") == ["4"]
    assert epochs_run("other", "--resume", "logs/checkpoints/last_full.pth") == ["4"]


def test_a_worse_epoch_after_a_resume_does_not_replace_best():
    train(training(loaders=worsening_loaders()), logdir="logs", num_epochs=2)
    best = torch.load("logs/checkpoints/best.pth")

    resume = "logs/checkpoints/last_full.pth"
    train(training(loaders=worsening_loaders()), logdir="logs", num_epochs=3, resume=resume)

    assert_same(weights("logs/checkpoints/best.pth"), best["model_state_dict"])
    listed = json.loads(Path("logs/checkpoints/_metrics.json").read_text())
    assert listed["best"] == best["valid_metrics"]


def test_evicting_epoch_1_leaves_epoch_10():
    saver = dl.CheckpointCallback()
    for epoch, loss in ((1, 2.0), (10, 1.0)):
        checkpoint = {"stage": "s", "epoch": epoch, "valid_metrics": {"loss": loss}}
        saver.process_checkpoint("logs", checkpoint, is_best=True)

    kept = {path.name for path in Path("logs/checkpoints").glob("s.*")}
    assert kept == {"s.10.pth", "s.10_full.pth"}


def test_a_checkpoint_with_a_dict_of_models_and_numpy_scalars_loads():
    saved, fresh = {"a": torch.nn.Linear(2, 2)}, {"a": torch.nn.Linear(2, 2)}
    torch.save(utils.pack_checkpoint(model=saved, score=np.float64(0.5)), "old.pth")

    checkpoint = utils.load_checkpoint("old.pth")
    utils.unpack_checkpoint(checkpoint, model=fresh)

    assert_same(fresh["a"], saved["a"].state_dict())
    assert checkpoint["score"] == 0.5


def test_weighted_mean():
    runner = dl.SupervisedRunner()
    runner.batch_metrics = {"a": torch.tensor(2.0), "b": 6.0}

    dl.MetricAggregationCallback("m", {"a": 3, "b": 1}, "weighted_mean").on_batch_end(runner)

    assert runner.batch_metrics["m"] == 3.0


def test_lookahead_trains_and_its_slow_weights_load():
    def with_lookahead():
        arguments = training()
        return arguments | {"optimizer": Lookahead(arguments["optimizer"], k=3)}

    expected, first, second = with_lookahead(), with_lookahead(), with_lookahead()
    train(first, logdir="logs")
    checkpoint = utils.load_checkpoint("logs/checkpoints/last_full.pth")
    utils.unpack_checkpoint(checkpoint, model=second["model"], optimizer=second["optimizer"])

    assert_same(
        plain_loop(second, 1, first_epoch=3)[-1], plain_loop(expected, 2, first_epoch=2)[-1]
    )


def test_the_best_epoch_loads_without_a_logdir_and_leaves_no_folder():
    arguments = training(loaders=worsening_loaders())
    train(arguments, num_epochs=3, load_best_on_end=True, callbacks=[dl.CheckpointCallback()])

    first_epoch = plain_loop(training(loaders=worsening_loaders()), 1, first_epoch=2)[0]
    assert_same(arguments["model"], first_epoch)
    assert not list(Path().iterdir())


def test_several_models_all_give_their_outputs():
    keys = {name: {"output_key": name} for name in "ab"}
    runner = dl.MultiSupervisedRunner({name: make_model() for name in "ab"}, "cpu", keys)

    assert list(runner.predict_batch((torch.ones(2, 4), torch.ones(2)))) == ["a", "b"]


def test_an_error_gives_the_optimizer_its_decay_back():
    arguments = training(criterion=torch.nn.BCELoss())
    arguments["optimizer"].param_groups[0]["weight_decay"] = 0.1

    with pytest.raises(ValueError, match="target size"):
        train(arguments, callbacks=[dl.OptimizerCallback(decouple_weight_decay=True)])

    assert arguments["optimizer"].param_groups[0]["weight_decay"] == 0.1
