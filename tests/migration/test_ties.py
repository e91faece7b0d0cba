"""Of epochs with as many right answers, the new project keeps the one that Catalyst kept."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.migration.test_scripts import script, write  # noqa: F401

STRIDES, ROWS, RIGHT, BATCH = (1, 5, 7, 11, 13, 17), 24, 11, 7
SCRIPT = f"""\
import torch
from catalyst import dl
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Scripted(nn.Linear):
    def __init__(self):
        super().__init__(1, 2)
        self.register_buffer("epochs", torch.tensor(0))

    def forward(self, rows):
        self.epochs += self.training
        is_right = rows * {STRIDES}[self.epochs - 1] % {ROWS} < {RIGHT}
        return super().forward(rows) + 1000 * torch.cat([is_right, ~is_right], 1)


torch.manual_seed(0)
rows = TensorDataset(torch.arange({ROWS}.0)[:, None], torch.zeros({ROWS}, dtype=torch.long))
loaders = dict(train=DataLoader(rows, {ROWS}), valid=DataLoader(rows, {BATCH}))
model = Scripted()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
dl.SupervisedRunner().train(
    model=model, criterion=nn.CrossEntropyLoss(), optimizer=optimizer, loaders=loaders,
    num_epochs={len(STRIDES)}, logdir="logs", RANKING
)
"""
OF_22 = (
    'callbacks=[dl.AccuracyCallback("logits", "targets")], valid_loader="valid", '
    'valid_metric="accuracy01", minimize_valid_metric=False'
)


def running_mean(stride):
    mean = total = 0
    for first in range(0, ROWS, BATCH):
        rows = np.arange(ROWS)[first : first + BATCH]
        hits = np.float32((rows * stride % ROWS < RIGHT).sum())
        value, total = float(hits * np.float32(1 / len(rows))), total + len(rows)
        mean = mean + (value - mean) * len(rows) / total if first else value
    return mean


def test_the_last_bit_picks_the_best_epoch(script, python, folder):  # noqa: F811
    write(SCRIPT.replace("RANKING", OF_22))
    assert "free of bridge" in script("migrate", "--unchecked")
    printing = """
class Prints(lightning.Callback):
    def on_train_epoch_end(self, trainer, module):
        print("score", repr(trainer.callback_metrics["valid/accuracy01"].item()))
"""
    code = "import lightning" + printing + Path("new/train.py").read_text()
    code = code.replace("trainer.fit(", "trainer.callbacks.append(Prints())\ntrainer.fit(")

    def scores(text, **how):
        Path("new/train.py").write_text(text)
        done = python.run([sys.executable, "train.py"], folder / "new", **how)
        assert done.returncode == 0, done.stderr
        return [float(score) for score in re.findall(r"score (0\.\d+)", done.stdout)]

    expected = [running_mean(stride) for stride in STRIDES]
    assert scores(code) == expected and np.argmax(expected) > 0
    assert torch.load("new/logs/checkpoints/model.best.pth")["epochs"] == np.argmax(expected) + 1

    shared = scores(code.replace("devices=1,", 'devices=2, strategy="ddp",'), warm_child=True)
    assert shared == pytest.approx([RIGHT / ROWS] * 2 * len(STRIDES))
