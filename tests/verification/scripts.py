"""A script, and a port that was written by hand to train as it does. Neither seeds its start."""

from pathlib import Path

PARTS = """
import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

features = torch.from_numpy(np.random.default_rng().normal(size=(48, 4))).float()
rows = TensorDataset(features, features[:, :3].argmax(dim=1))
train, valid = DataLoader(rows, 8, shuffle=True), DataLoader(rows, 8)
model = nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 3))
criterion = nn.CrossEntropyLoss()
optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
"""

SCRIPT = """
from catalyst import dl
from parts import *

runner = dl.SupervisedRunner()
settings = dict(
    model=model, criterion=criterion, optimizer=optimizer, num_epochs=6,
    loaders={"train": train, "valid": valid},
)
"""
TRAIN = "runner.train(**settings)\n"

PORT = """
import lightning as L
from lightning.pytorch.callbacks import ModelCheckpoint
from parts import *

class Module(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = model

    def training_step(self, batch):
        return criterion(self.net(batch[0]), batch[1])

    def validation_step(self, batch):
        self.log("val_loss", criterion(self.net(batch[0]), batch[1]))

    def configure_optimizers(self):
        return optimizer

class Reseeded:
    def __init__(self, *loaders):
        self.loaders = loaders

    def __len__(self):
        return sum(map(len, self.loaders))

    def __iter__(self):
        for loader in self.loaders:
            torch.manual_seed(43 + trainer.current_epoch)
            yield from loader

settings = dict(max_epochs=6, num_sanity_val_steps=0, logger=False, enable_progress_bar=False)
loaders = Reseeded(train), valid
"""
FIT = "trainer = L.Trainer(**settings)\ntrainer.fit(module := Module(), *loaders)\n"


def write_scripts(script, port, name="train.py"):
    """In the working folder, and beside it."""
    Path("../new").mkdir(exist_ok=True)
    for folder, text in ((Path(), script), (Path("../new"), port)):
        (folder / "parts.py").write_text(PARTS)
        (folder / name).write_text(text)
