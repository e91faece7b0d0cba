"""What `train` and the callbacks of Catalyst 21.x got wrong, and the right value."""

import csv
import json
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

from bridge.compat.v21 import dl, utils
from bridge.errors import UsageError
from bridge.notices import BridgeWarning
from tests.parts import (
    assert_same,
    make_loaders,
    make_model,
    plain_loop,
    rows,
    scalars,
    training,
    worsening_loaders,
)

BY_LOSS = {"valid_loader": "valid", "valid_metric": "loss"}


def train(arguments, **more):
    runner = dl.SupervisedRunner()
    runner.train(**arguments, **more)
    return runner


def saved(path):
    return torch.load(path)["model_state_dict"]


def names(folder):
    return sorted(path.name for path in Path(folder).glob("*.pth"))


def test_dropping_epoch_1_keeps_epoch_10():
    saver = dl.CheckpointCallback("out", save_n_best=9, mode="model")
    train(training(), num_epochs=10, callbacks=[saver])
    assert set(names("out")) == {"best.pth", "last.pth", *(f"train.{n}.pth" for n in range(2, 11))}


def test_csv_values_stay_under_their_names_when_the_metrics_change():
    periodic = dl.PeriodicLoaderCallback("valid", "loss", valid=2)
    runner = train(training(), num_epochs=2, logdir="out", callbacks=[periodic], **BY_LOSS)
    skipped, run = csv.DictReader(Path("out/logs/valid.csv").read_text().splitlines())
    assert (skipped["loss"], skipped["lr"]) == ("inf", None)
    assert (float(run["loss"]), run["lr"]) == (runner.epoch_metrics["valid"]["loss"], "0.2")


def test_load_on_stage_end_last_leaves_the_last_weights():
    saver = dl.CheckpointCallback("out", "valid", "loss", True, load_on_stage_end="last")
    runner = train(training(loaders=worsening_loaders()), num_epochs=3, callbacks=[saver])
    assert_same(runner.model, plain_loop(training(loaders=worsening_loaders()), 3)[-1])


def test_save_n_best_0_needs_no_metric():
    train(training(), num_epochs=2, callbacks=[dl.CheckpointCallback("out", save_n_best=0)])
    assert names("out") == ["best.pth", "best_full.pth", "train.2.pth", "train.2_full.pth"]
    assert_same(saved("out/best.pth"), plain_loop(training(), 2)[-1])
    assert json.loads(Path("out/_metrics.json").read_text())["last"]["_score_"] == 2


def test_valid_loader_without_a_metric_takes_the_latest_epoch_as_best():
    train(training(), num_epochs=2, logdir="out", valid_loader="valid")
    assert_same(saved("out/checkpoints/best.pth"), plain_loop(training(), 2)[-1])


@pytest.mark.parametrize("container", [dict, nn.ModuleDict])
def test_a_dict_of_models_loads_from_either_layout(container):
    source, target = ({name: nn.Linear(2, 2) for name in "ab"} for _ in range(2))
    utils.save_checkpoint(utils.pack_checkpoint(model=container(source)), "models.pth")
    dl.DeviceEngine().unpack_checkpoint(utils.load_checkpoint("models.pth"), model=target)
    assert_same(nn.ModuleDict(target), nn.ModuleDict(source).state_dict())


def test_an_optimizer_without_momentum_logs_only_its_rate():
    arguments = training()
    arguments["optimizer"] = torch.optim.Adagrad(arguments["model"].parameters(), lr=0.1)
    metrics = train(arguments).epoch_metrics["train"]
    assert metrics["lr"] == 0.1 and "momentum" not in metrics


def test_clipping_by_value_logs_the_norm_from_before_the_clip():
    class Runner(dl.Runner):
        def handle_batch(self, batch):
            self.batch_metrics["loss"] = self.model.weight[0] @ torch.tensor([3.0, 4.0])

    model = nn.Linear(2, 1, bias=False)
    nn.init.zeros_(model.weight)
    Runner().train(
        model=model,
        optimizer=torch.optim.SGD(model.parameters(), lr=1),
        loaders={"train": DataLoader(rows(2), batch_size=2)},
        callbacks=[
            dl.OptimizerCallback("loss", None, None, 1, "clip_grad_value_", {"clip_value": 2})
        ],
        loggers={"board": dl.TensorboardLogger("board", log_batch_metrics=True)},
        verbose=True,
    )
    assert scalars("board/train")["gradient/norm/batch"] == [(2, 5.0)]
    assert model.weight.tolist() == [[-2, -2]]


@pytest.mark.parametrize(
    ("mode", "metrics", "of"),
    [
        ("weighted_mean", {"loss": 1, "lr": 3}, lambda it: (it["loss"] + 3 * it["lr"]) / 4),
        ("sum", "loss", lambda it: it["loss"]),
    ],
)
def test_aggregation_takes_a_weighted_mean_and_a_single_name(mode, metrics, of):
    total = dl.MetricAggregationCallback("total", metrics, mode, scope="loader")
    total.order = dl.CallbackOrder.External
    found = train(training(), callbacks=[total]).epoch_metrics["train"]
    assert found["total"] == pytest.approx(of(found))


def test_batch_transform_without_an_output_key_keeps_every_row():
    loader = DataLoader(rows(8), batch_size=8)
    double = dl.BatchTransformCallback(lambda it: 2 * it, "on_batch_start", "features")
    runner = dl.SupervisedRunner()
    runner.evaluate_loader(loader, [double], make_model())
    assert torch.equal(runner.batch["features"], 2 * rows(8).tensors[0])


def test_evaluate_loader_needs_no_callbacks():
    runner = dl.SupervisedRunner()
    assert runner.evaluate_loader(make_loaders()["valid"], model=make_model()) == {}
    assert runner.loader_sample_step == 12


def test_a_loader_named_test_is_evaluated_and_does_not_train():
    arguments = training()
    arguments["loaders"]["test"] = arguments["loaders"]["valid"]
    with pytest.warns(BridgeWarning, match="`test` runs without gradients"):
        runner = train(arguments)
    assert runner.epoch_metrics["test"] == runner.epoch_metrics["valid"]
    assert_same(runner.model, plain_loop(training(), 1)[-1])


def test_pytorchs_schedulers_are_stepped():
    arguments = training()
    train(
        arguments,
        num_epochs=2,
        scheduler=torch.optim.lr_scheduler.StepLR(arguments["optimizer"], 1),
    )
    assert arguments["optimizer"].param_groups[0]["lr"] == pytest.approx(0.002)


@pytest.mark.parametrize("name", ["21.05", "21.12"])
def test_resume_loads_without_a_checkpoint_callback(release, name):
    release(name)
    expected = plain_loop(training(), 1)[-1]
    torch.save({"model_state_dict": expected}, "weights.pth")
    runner = train(training(lr=0), resume="weights.pth")
    assert_same(runner.model, expected)


def test_the_engine_that_a_runner_was_made_with_is_kept():
    engine = dl.DeviceEngine("cpu")
    runner = dl.SupervisedRunner(engine=engine)
    runner.train(**training())
    assert runner.engine is engine


def test_a_sampler_among_the_loaders_params_is_used():
    with pytest.warns(BridgeWarning, match="which Catalyst ignored"):
        loaders = utils.get_loaders_from_params(
            4, datasets={"train": rows(8)}, loaders_params={"train": {"sampler": [5, 2]}}
        )
    assert torch.equal(next(iter(loaders["train"]))[0], rows(8).tensors[0][[5, 2]])


def worsening():
    return training(loaders=worsening_loaders())


def test_a_logdir_without_a_metric_takes_the_latest_epoch_as_best():
    train(training(), num_epochs=2, logdir="out")
    assert_same(saved("out/checkpoints/best.pth"), plain_loop(training(), 2)[-1])


def test_save_n_best_0_calls_the_best_epoch_best():
    saver = dl.CheckpointCallback("out", "valid", "loss", True, save_n_best=0)
    train(worsening(), num_epochs=3, callbacks=[saver])
    history = plain_loop(worsening(), 3)
    assert_same(saved("out/best.pth"), history[0])
    assert_same(saved("out/train.3.pth"), history[2])


def test_load_best_on_end_acts_before_21_11(release):
    release("21.10")
    with pytest.warns(BridgeWarning, match="in this release it did nothing"):
        runner = train(worsening(), num_epochs=3, logdir="out", load_best_on_end=True, **BY_LOSS)
    assert_same(runner.model, plain_loop(worsening(), 1)[0])


def test_resuming_into_the_same_folder_keeps_the_best():
    train(worsening(), num_epochs=2, logdir="out", **BY_LOSS)
    resumed = {"resume": "out/checkpoints/last_full.pth", "load_best_on_end": True}
    with pytest.warns(BridgeWarning, match="must beat"):
        runner = train(worsening(), logdir="out", **resumed, **BY_LOSS)
    assert_same(runner.model, plain_loop(worsening(), 1)[0])


def test_weights_from_elsewhere_do_not_take_up_the_folders_best():
    train(worsening(), logdir="out", **BY_LOSS)
    torch.save(plain_loop(worsening(), 2)[-1], "pretrained.pth")
    runner = train(worsening(), logdir="out", resume="pretrained.pth", **BY_LOSS)
    assert_same(saved("out/checkpoints/best.pth"), runner.model.state_dict())


@pytest.mark.parametrize("source", ["best", {"model": "out/best.pth"}])
def test_the_first_stage_loads_before_21_11(release, source):
    release("21.10")
    train(training(), callbacks=[dl.CheckpointCallback("out")])
    saver = dl.CheckpointCallback("out", load_on_stage_start=source)
    with pytest.warns(BridgeWarning, match="loads in the first stage"):
        runner = train(training(lr=0), callbacks=[saver])
    assert_same(runner.model, plain_loop(training(), 1)[0])


def test_the_first_stage_needs_no_best_file_before_21_11(release):
    release("21.10")
    saver = dl.CheckpointCallback("out", load_on_stage_start="best")
    with pytest.warns(BridgeWarning, match="starts afresh"):
        runner = train(training(), callbacks=[saver])
    assert_same(runner.model, plain_loop(training(), 1)[0])


def test_a_misspelt_part_to_load_is_refused():
    saver = dl.CheckpointCallback("out", load_on_stage_start={"modle": "best"})
    with pytest.raises(UsageError, match=r"(?s)`modle`.*`model`"):
        train(training(), callbacks=[saver])


def test_training_state_that_is_not_loaded_is_reported():
    given = training()
    torch.save(utils.pack_checkpoint(model=given["model"], optimizer=given["optimizer"]), "all.pth")
    with pytest.warns(BridgeWarning, match="only the weights of all.pth"):
        train(given, resume="all.pth")


def test_gradients_that_are_never_cleared_are_reported():
    given = training()
    given["optimizer"].add_param_group({"params": [nn.Parameter(torch.ones(1))]})
    with pytest.warns(BridgeWarning, match="other parameters add up"):
        train(given)
