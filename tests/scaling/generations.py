"""One run in each earlier generation, with a metric that is no mean. See `scenarios.py`."""

import os
import sys
from pathlib import Path

import torch
from torch.utils.data import DataLoader

from bridge.compat.v19 import dl as dl19
from bridge.compat.v20 import dl as dl20
from bridge.compat.v21 import dl as dl21
from tests.parts import make_model, rows, training

RANK = os.environ.get("RANK", "alone")


def run(dl, valid_metrics, valid_rows, **options):
    loaders = {
        "train": DataLoader(rows(70), int(sys.argv[1])),
        "valid": DataLoader(rows(valid_rows, seed=1), 8),
    }
    given = training(model=make_model(dropout=0), loaders=loaders)
    runner = dl.SupervisedRunner()
    runner.train(**given, num_epochs=2, **options)
    metrics = {name: float(it) for name, it in valid_metrics(runner).items() if name[0] != "_"}
    return {"weights": given["model"].state_dict(), "valid": metrics}


results = {}
for count in (37, 7):  # with 7, one rank has no batch
    logdir = Path(f"logs_{RANK}", str(count))
    results[f"19 {count}"] = run(
        dl19,
        lambda runner: runner.state.metrics.valid_values,
        count,
        callbacks=[dl19.AccuracyCallback(), dl19.AUCCallback(num_classes=3)],
        logdir=logdir / "19",
    )
    results[f"20 {count}"] = run(
        dl20,
        lambda runner: runner.valid_metrics,
        count,
        callbacks=[
            dl20.AccuracyCallback(num_classes=3),
            dl20.LoaderMetricCallback("median", lambda logits, targets: logits.median()),
        ],
        logdir=logdir / "20",
    )
    keys = ("logits", "targets")
    results[f"21 {count}"] = run(
        dl21,
        lambda runner: runner.epoch_metrics["valid"],
        count,
        callbacks=[dl21.AUCCallback(*keys), dl21.PrecisionRecallF1SupportCallback(*keys, 3)],
        logdir=logdir / "21",
    )
torch.save(results, f"rank_{RANK}.pt")
