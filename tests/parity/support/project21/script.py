"""Reports on the config's logs, then trains by `train` and reports on that."""

import csv
import json
from pathlib import Path

import catalyst
import probe
import torch
from catalyst import dl
from torch import nn
from torch.utils.data import DataLoader

RELEASE = tuple(map(int, catalyst.__version__.split(".")[:2]))


def report(logdir):
    for path in sorted(logdir.rglob("*.csv")):
        header, *rows = csv.reader(path.read_text().splitlines())
        probe.record(str(path), [header, *([float(cell) for cell in row] for row in rows)])
    scalars = probe.scalars(logdir / "tensorboard")
    probe.record("tags", {run: sorted(tags) for run, tags in scalars.items()})
    wanted = ("loss/batch", "loss/epoch", "lr/batch", "lr/epoch")
    for run, tags in scalars.items():
        probe.record(run, {tag: tags[tag] for tag in wanted if tag in tags})
    saved = probe.checkpoints(logdir / "checkpoints")
    probe.record("checkpoints", [saved["names"], saved["contents"]["best_full.pth"]])
    ranking = json.loads((logdir / "checkpoints" / "_metrics.json").read_text())
    probe.record("ranking", [[name, entry["_score_"]] for name, entry in ranking.items()])


class Runner(dl.SupervisedRunner):
    def handle_batch(self, batch):
        super().handle_batch(batch)
        self.batch["pair"] = (1, 2)

    def on_loader_end(self, runner):
        kinds = [type(self.batch["pair"]).__name__, type(self.batch_metrics["lr"]).__name__]
        probe.record(self.loader_key, [self.loader_sample_len, self.loader_batch_step, kinds])
        super().on_loader_end(runner)


class Witness(dl.Callback):
    def __init__(self, fails):
        super().__init__(dl.CallbackOrder.External)
        self.fails = fails

    def on_epoch_end(self, runner):
        if self.fails:
            raise ZeroDivisionError

    def on_experiment_end(self, runner):
        probe.record("experiment end", self.fails)


class Closing(dl.ConsoleLogger):
    def close_log(self, **scope):
        probe.record("logger closed", scope)


def more_callbacks():
    name = {"prefix" if RELEASE < (21, 4) else "metric_key": "total"}
    if RELEASE < (21, 4):
        transform = dl.BatchTransformCallback([nn.Dropout(0.1)], "features")
    else:
        transform = dl.BatchTransformCallback(nn.Dropout(0.1), "on_batch_start", *["features"] * 2)
    return [
        transform,
        dl.MetricAggregationCallback(**name, mode=lambda metrics, runner: metrics["loss"] * 2),
        dl.OptimizerCallback("total", None, None, 2, nn.utils.clip_grad_norm_, {"max_norm": 1}),
        dl.EarlyStoppingCallback(2, "valid", "loss", minimize=False),
    ]


def train(fails, logdir=None):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 16), nn.ReLU(), nn.Dropout(0.2), nn.Linear(16, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3, momentum=0.9)
    Runner().train(
        model=model,
        criterion=nn.CrossEntropyLoss(),
        optimizer=optimizer,
        scheduler=torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.5),
        loaders={
            "train": DataLoader(probe.digits(0, 130), batch_size=40, shuffle=True, drop_last=True),
            "valid": DataLoader(probe.digits(130, 200), batch_size=40),
        },
        callbacks=[*more_callbacks(), Witness(fails)],
        loggers={"closing": Closing()},
        num_epochs=6,
        seed=7,
        logdir=logdir,
        valid_loader="valid",
        valid_metric="loss",
        minimize_valid_metric=False,
        load_best_on_end=True,
    )
    return model


report(Path("logs"))
probe.record("weights", probe.fingerprint(train(fails=False, logdir="script")))
report(Path("script"))
try:
    train(fails=True)
except ZeroDivisionError:
    probe.record("raised", True)
