"""Trainings in one log folder: `folds.py GENERATION EPOCHS`, steered by files beside it.

`plan.json` names the trainings and what sets them apart. `stop.json` holds the training and the
epoch to die in. Each epoch is noted in `epochs.txt`, and each result in `NAME.json`.
"""

import json
import os
import random
import sys
from pathlib import Path

import numpy as np
import torch
from catalyst import dl
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

GENERATION, EPOCHS = map(int, sys.argv[1:3])
PLAN = json.loads(Path("plan.json").read_text())
RANK = os.environ.get("RANK", "0")


class Witness(dl.Callback):
    def __init__(self):
        super().__init__(1)
        self.done = 0

    def on_epoch_start(self, _):
        name = Path("running.txt").read_text()
        if Path("stop.json").read_text() == json.dumps([name, self.done + 1]):
            os._exit(137)

    def on_epoch_end(self, _):
        self.done += 1
        with open("epochs.txt" if RANK == "0" else os.devnull, "a") as file:
            print(f"{Path('running.txt').read_text()}{self.done}", file=file)


class Loss(nn.MSELoss):
    def forward(self, outputs, targets):
        return super().forward(outputs, targets) * weight


def train(runner, data, rate, seed):
    if seed is not None:
        torch.manual_seed(seed)
    model, rows = nn.Linear(1, 1), torch.arange(16.0)[:, None] / 16
    if data is None:  # by all three generators
        rows = rows[torch.randperm(16)] + random.random() + np.random.rand()
    points = TensorDataset(rows, rows + (data or 0))
    watch = {"valid_loader": "valid", "valid_metric": "loss", "minimize_valid_metric": True}
    runner.train(
        model=model,
        criterion=Loss(),
        optimizer=torch.optim.SGD(model.parameters(), rate, momentum=0.5),
        loaders={"train": DataLoader(points, 4, shuffle=True), "valid": DataLoader(points, 8)},
        callbacks=[Witness()],
        num_epochs=EPOCHS,
        logdir=Path("logdir.txt").read_text(),
        check=Path("check").exists(),
        **(watch if GENERATION > 20 else {}),
    )
    best = torch.load(next(Path("logs/checkpoints").glob("*best.pth")))
    best = best.get("model_state_dict", best)
    return {"last": model.bias.item(), "best": best["bias"].item(), "rows": rows.tolist()}


runner = dl.SupervisedRunner()
for name, own in PLAN.items():
    if not Path(f"{name}.json").exists():
        if RANK == "0":
            Path("running.txt").write_text(name)
        weight = own.get("weight", 1)
        if GENERATION < 21:  # a runner of these would count its epochs, and so its seeds, on
            runner = dl.SupervisedRunner()
        result = train(runner, own.get("data", 0), own.get("rate", 0.1), own.get("seed", 0))
        if RANK == "0":
            Path(f"{name}.json").write_text(json.dumps(result))
