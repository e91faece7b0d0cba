"""What Catalyst 22.04 got wrong, and the right value."""

import csv
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn.utils import clip_grad_norm_, clip_grad_value_

from bridge.compat.v22 import dl
from bridge.notices import BridgeWarning
from tests.parts import assert_same, make_model, plain_loop, rows, training, worsening_loaders

pytestmark = pytest.mark.usefixtures("folder")
BY_LOSS = {"valid_loader": "valid", "valid_metric": "loss", "minimize_valid_metric": True}


def train(arguments, **more):
    runner = dl.SupervisedRunner()
    runner.train(**arguments, **more)
    return runner


def worsening():
    return training(loaders=worsening_loaders())


class Recorder(dl.Callback):
    def __init__(self, read):
        super().__init__(dl.CallbackOrder.External)
        self.read, self.values = read, []

    def on_batch_end(self, runner):
        self.values.append(self.read(runner))


def test_backward_clips_every_model_of_a_dict_together_and_logs_the_norm():
    class Runner(dl.Runner):
        def handle_batch(self, batch):
            self.batch_metrics["loss"] = 3 * models["a"].weight.sum() + 4 * models["b"].weight.sum()

    models = {name: nn.Linear(1, 1, bias=False) for name in "ab"}
    clip = dl.BackwardCallback("loss", "torch.nn.utils.clip_grad_norm_", {"max_norm": 1}, True)
    runner = Runner()
    runner.train(model=models, loaders={"train": [rows(2).tensors]}, callbacks=[clip])
    assert runner.batch_metrics["gradient/loss/norm"] == 5
    assert [it.weight.grad.item() for it in models.values()] == pytest.approx([0.6, 0.8])


def test_backward_logs_the_norm_before_a_clip_by_value():
    norms, given = [], training()
    recorder = Recorder(lambda runner: runner.batch_metrics.get("gradient/loss/norm"))
    clip = dl.BackwardCallback("loss", clip_grad_value_, {"clip_value": 0.01}, log_gradient=True)
    train(given, callbacks=[clip, recorder])

    def measure_and_clip(model):
        norms.append(torch.cat([it.grad.flatten() for it in model.parameters()]).norm())
        clip_grad_value_(model.parameters(), 0.01)

    assert_same(given["model"], plain_loop(training(), 1, measure_and_clip)[0])
    torch.testing.assert_close(recorder.values[:5], norms)


def test_optimizer_callback_clips():
    given = training()
    clip = dl.OptimizerCallback("loss", None, 1, clip_grad_norm_, {"max_norm": 0.1})
    with pytest.warns(UserWarning, match="results differ"):
        train(given, callbacks=[clip])
    expected = plain_loop(training(), 1, lambda model: clip_grad_norm_(model.parameters(), 0.1))
    assert_same(given["model"], expected[0])


def test_best_file_holds_the_best_epoch():
    with pytest.warns(UserWarning, match="holds the best epoch"):
        train(worsening(), num_epochs=3, logdir="logs", **BY_LOSS)
    history = plain_loop(worsening(), 3)
    assert_same(torch.load("logs/checkpoints/model.best.pth"), history[0])
    assert_same(torch.load("logs/checkpoints/model.last.pth"), history[2])


def test_resume_of_a_runner_file_trains_up_to_the_total():
    train(training(), num_epochs=2, callbacks=[dl.CheckpointCallback("first", mode="runner")])
    given = training()
    with pytest.warns(UserWarning, match="ignored it"):
        runner = train(given, num_epochs=3, resume="first/runner.last.pth")
    assert list(runner.experiment_metrics) == [3]
    assert_same(given["model"], plain_loop(training(), 3)[-1])


def test_resume_of_weights_trains_all_epochs_from_them():
    start = training()
    torch.save(plain_loop(start, 1)[0], "weights.pth")
    given = training()
    train(given, num_epochs=2, resume="weights.pth")
    assert_same(given["model"], plain_loop(training(model=start["model"]), 2)[-1])


def test_resume_of_a_missing_file_fails():
    with pytest.raises(FileNotFoundError, match=r"gone\.pth"):
        train(training(), resume="gone.pth")


@pytest.mark.parametrize(
    "options",
    [
        lambda: BY_LOSS,
        lambda: {**BY_LOSS, "logdir": "logs", "callbacks": [dl.CheckpointCallback("own")]},
        lambda: {"callbacks": [dl.CheckpointCallback("own", "valid", "loss", minimize=True)]},
    ],
    ids=["no logdir", "own unranked callback", "own ranked callback"],
)
def test_load_best_on_end_loads_the_best(options):
    given = worsening()
    with pytest.warns(UserWarning, match="loads the best epoch"):
        train(given, num_epochs=3, load_best_on_end=True, **options())
    assert_same(given["model"], plain_loop(worsening(), 1)[0])


def saver(**options):
    return dl.CheckpointCallback("logs", "valid", "loss", minimize=True, mode="runner", **options)


@pytest.mark.parametrize("total", [2, 4], ids=["no epoch left", "worse epochs left"])
def test_resuming_into_the_same_folder_keeps_the_best(total):
    train(worsening(), num_epochs=2, callbacks=[saver()])
    given = worsening()
    resumed = saver(resume_runner="logs/runner.last.pth", load_best_on_end=True)
    train(given, num_epochs=total, callbacks=[resumed])
    best = plain_loop(worsening(), 1)[0]
    assert_same(given["model"], best)
    assert_same(torch.load("logs/runner.best.pth")["model_state_dict"], best)
    assert Path("logs/runner.0001.pth").exists()


def test_resume_model_takes_a_runner_file_and_a_dict_of_models():
    class Idle(dl.Runner):
        def handle_batch(self, batch): ...

    first = train(training(), callbacks=[saver()])
    given = training()
    train(given, num_epochs=0, callbacks=[saver(resume_model="logs/runner.last.pth")])
    assert_same(given["model"], first.model.state_dict())

    loaders, fresh = {"train": [rows(2).tensors]}, make_model()
    Idle().train(model={"net": first.model}, loaders=loaders, logdir="dict")
    loader = dl.CheckpointCallback("again", resume_model="dict/checkpoints/model.last.pth")
    Idle().train(model={"net": fresh}, loaders=loaders, callbacks=[loader])
    assert_same(fresh, first.model.state_dict())


def test_a_loss_without_a_direction_keeps_its_lowest_epoch():
    with pytest.warns(UserWarning, match="ranked by the lowest `loss`"):
        train(worsening(), num_epochs=2, logdir="logs", valid_loader="valid", valid_metric="loss")
    assert_same(torch.load("logs/checkpoints/model.best.pth"), plain_loop(worsening(), 1)[0])


def test_backward_logs_the_norm_without_a_clip():
    norms, recorder = [], Recorder(lambda runner: runner.batch_metrics.get("gradient/loss/norm"))
    train(training(), callbacks=[dl.BackwardCallback("loss", log_gradient=True), recorder])
    gradients = lambda model: torch.cat([it.grad.flatten() for it in model.parameters()])  # noqa: E731
    plain_loop(training(), 1, lambda model: norms.append(gradients(model).norm()))
    torch.testing.assert_close(recorder.values[:5], norms)


def test_flags_beside_an_engine_are_reported():
    with pytest.warns(BridgeWarning, match=r"\['fp16'\] apply on top"):
        train(training(), engine=dl.CPUEngine(), fp16=True)


def test_a_resumed_scheduler_that_lags_is_reported():
    def scheduled():
        given = training()
        return given | {"scheduler": torch.optim.lr_scheduler.StepLR(given["optimizer"], 1)}

    train(scheduled(), callbacks=[saver()])
    with pytest.warns(BridgeWarning, match="one epoch behind"):
        train(scheduled(), num_epochs=2, resume="logs/runner.last.pth")


CONFIG = """\
model: {_var_: model, _target_: torch.nn.Linear, in_features: 4, out_features: 3}
runner: {_target_: catalyst.dl.SupervisedRunner}
run:
  - _call_: train
    model: {_var_: model}
    loaders:
      valid:
        _target_: torch.utils.data.DataLoader
        dataset:
          _target_: torch.utils.data.TensorDataset
          tensors: [&ones {_target_: torch.ones, _mode_: call, size: [2, 4]}, *ones]
    logdir: logs
"""


def test_flags_reach_train(command):
    Path("config.yml").write_text(CONFIG)
    done = command("fit", "config.yml", "--catalyst=22.4", "--logdir=other", "--num-epochs=3")
    assert done.returncode == 0, done.stderr
    assert Path("other/checkpoints/model.0003.pth").exists() and not Path("logs").exists()


@pytest.mark.parametrize("word", ["--batch-size=3", "--runner/input_key=x:str"])
def test_other_flags_and_overrides_are_refused(command, word):
    Path("config.yml").write_text(CONFIG)
    done = command("fit", "config.yml", "--catalyst=22.4", word)
    assert done.returncode == 2 and f"has no {word.partition('=')[0]}" in done.stderr


def test_an_optimizer_without_momentum_logs_only_its_rate():
    given = training()
    given["optimizer"] = torch.optim.Adagrad(given["model"].parameters(), lr=0.25)
    metrics = train(given, logdir="logs").epoch_metrics["train"]
    assert (metrics["lr"], "momentum" in metrics) == (0.25, False)


@pytest.mark.parametrize(
    ("metrics", "mode", "expected"), [({"a": 1, "b": 3}, "weighted_mean", 5), ("b", "sum", 6)]
)
def test_aggregation_by_weighted_mean_and_of_one_name(metrics, mode, expected):
    class Runner(dl.Runner):
        def handle_batch(self, batch):
            for values in (self.batch_metrics, self.loader_metrics):
                values.update(a=2.0, b=6.0)

    runner, total = Runner(), dl.MetricAggregationCallback("total", metrics, mode)
    runner.train(model=make_model(), loaders={"train": [rows(2).tensors]}, callbacks=[total])
    assert runner.batch_metrics["total"] == runner.loader_metrics["total"] == expected


@pytest.mark.parametrize(
    ("callback", "guesses", "targets", "precision", "recall"),
    [
        ("PrecisionRecallF1SupportCallback", [0, 1, 1, 1], [0, 1, 1, 0], 3 / 4, 3 / 4),
        (
            "MultilabelPrecisionRecallF1SupportCallback",
            [[1, 1], [1, 1]],
            [[1, 1], [0, 1]],
            3 / 4,
            1,
        ),
    ],
)
def test_precision_and_recall_callbacks_honour_prefix_and_suffix(
    callback, guesses, targets, precision, recall
):
    class Runner(dl.Runner):
        def handle_batch(self, batch):
            self.batch = {"guesses": torch.tensor(guesses), "targets": torch.tensor(targets)}

    with pytest.warns(BridgeWarning, match="ignored `prefix` and `suffix`"):
        named = getattr(dl, callback)("guesses", "targets", 2, prefix="a_", suffix="_z")
    runner = Runner()
    runner.train(model=make_model(), loaders={"train": [rows(2).tensors]}, callbacks=[named])
    for values in (runner.batch_metrics, runner.loader_metrics):
        assert values["a_precision_z/_micro"] == pytest.approx(precision)
        assert values["a_recall_z/_micro"] == pytest.approx(recall)
        assert "precision/_micro" not in values


@pytest.mark.parametrize("transform", [torch.neg, lambda it: (-it,)], ids=["tensor", "tuple"])
def test_batch_transform_in_place_keeps_every_row(transform):
    recorder = Recorder(lambda runner: runner.batch["features"])
    negate = dl.BatchTransformCallback(transform, "on_batch_start", input_key="features")
    train(training(loaders={"train": [rows(6).tensors]}), callbacks=[negate, recorder])
    assert recorder.values[0].equal(-rows(6).tensors[0])


def test_csv_keeps_one_header_and_every_value_under_its_name():
    class Late(dl.Callback):
        def on_loader_end(self, runner):
            if runner.epoch_step == 2:
                runner.loader_metrics["a, late"] = 7

    runs = [train(training(), num_epochs=2, logdir="logs", callbacks=[Late(0)]) for _ in range(2)]
    with open("logs/csv_logger/valid.csv") as file:
        table = list(csv.DictReader(file))
    assert [(row["step"], row["a, late"]) for row in table] == [("1", ""), ("2", "7.0")] * 2
    losses = [it["valid"]["loss"] for run in runs for it in run.experiment_metrics.values()]
    assert [float(row["loss"]) for row in table] == losses


def test_csv_goes_on_in_a_file_that_catalyst_wrote():
    Path("logs/csv_logger").mkdir(parents=True)
    Path("logs/csv_logger/valid.csv").write_text("step,loss\n1,0.5\nstep,auc,loss\n1,0.9,0.25\n")
    train(training(), logdir="logs")
    with open("logs/csv_logger/valid.csv") as file:
        table = list(csv.DictReader(file))
    assert [(row["auc"], row["loss"]) for row in table[:2]] == [("", "0.5"), ("0.9", "0.25")]
    assert len(table) == 3


def test_a_torch_scheduler_gets_its_default_callback():
    given = training()
    train(
        given, num_epochs=2, scheduler=torch.optim.lr_scheduler.StepLR(given["optimizer"], 1, 0.5)
    )
    assert given["optimizer"].param_groups[0]["lr"] == 0.05


def test_a_missing_metric_is_reported_with_the_nearest():
    with pytest.raises(KeyError, match="no `valid` metric `los`\n  fix: did you mean `loss`"):
        train(training(), logdir="logs", **BY_LOSS | {"valid_metric": "los"})


def test_profile_writes_a_trace():
    train(training(), logdir="logs", profile=True)
    assert list(Path("logs/tb_profile").glob("*.json"))
