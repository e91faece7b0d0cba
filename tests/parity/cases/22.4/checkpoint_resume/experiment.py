"""One experiment, shared by the first run and the resumed ones."""

import json
from pathlib import Path

import probe
import torch
from catalyst import dl
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def mirrored(start, stop):
    """Every other digit is mirrored, so the loss falls and then rises."""
    pixels, labels = probe.digits(start, stop).tensors
    images = pixels.view(-1, 8, 8)
    images[::2] = images[::2].flip(2)
    return TensorDataset(images.flatten(1), labels)


def train(label, callbacks, num_epochs, init_seed):
    torch.manual_seed(init_seed)
    model = nn.Sequential(nn.Linear(64, 24), nn.Tanh(), nn.Dropout(0.2), nn.Linear(24, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3, momentum=0.8)
    runner = dl.SupervisedRunner()
    runner.train(
        model=model,
        criterion=nn.CrossEntropyLoss(),
        optimizer=optimizer,
        scheduler=torch.optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.7),
        loaders={
            "train": DataLoader(probe.digits(0, 200), batch_size=24, shuffle=True),
            "valid": DataLoader(mirrored(200, 290), batch_size=32),
        },
        callbacks=callbacks,
        num_epochs=num_epochs,
    )
    probe.record(f"{label} epochs", list(runner.experiment_metrics))
    probe.record(
        f"{label} counters",
        [runner.epoch_step, runner.batch_step, runner.sample_step],
    )
    probe.record(f"{label} metrics", runner.experiment_metrics)
    probe.record(f"{label} weights", probe.fingerprint(model))


def report(folder):
    probe.record(f"{folder} checkpoints", probe.checkpoints(folder))
    for path in sorted(Path(folder).glob("*.json")):
        probe.record(f"{folder}/{path.name}", json.loads(path.read_text()))
