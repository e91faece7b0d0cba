"""The model, callbacks and experiment that the config and the script share."""

import sys
import time

import numpy as np
import probe
import torch
from catalyst.dl import (
    Callback,
    ConfigExperiment,
    CriterionCallback,
    SupervisedRunner,
    registry,
)
from torch import nn

from releases19 import since


def metrics_of(state):
    return state.metric_manager if since(20, 1, 3) else state.metrics


@registry.Model
class Net(nn.Sequential):
    def __init__(self):
        super().__init__(
            nn.Flatten(), nn.Linear(64, 12), nn.Tanh(), nn.Dropout(0.2), nn.Linear(12, 10)
        )


@registry.Scheduler
class Decay(torch.optim.lr_scheduler.LambdaLR):
    def __init__(self, optimizer):
        super().__init__(optimizer, lambda step: 0.97**step)


@registry.Callback
class Halved(CriterionCallback):
    def _compute_loss(self, state, criterion):
        return criterion(state.output["logits"], state.input["targets"]) / 2


@registry.Callback
class Watcher(Callback):
    """Draws random numbers at several events, so that a missing or extra seed shows."""

    def __init__(self):
        if since(19, 9):
            super().__init__(30)
        self.seen = []

    def on_stage_start(self, state):
        probe.record("stage", [state.stage, state.epoch, state.stage_epoch, torch.rand(1)])

    def on_epoch_start(self, state):
        self.seen = [np.random.rand()]

    def on_batch_start(self, state):
        self.seen.append(state.step)

    def on_batch_end(self, state):
        self.seen.append([type(state.loss).__name__, len(metrics_of(state).batch_values)])

    def on_loader_end(self, state):
        values = metrics_of(state).epoch_values[state.loader_name]
        values["ce"] = values["own"] = -1.0

    def on_epoch_end(self, state):
        position = [state.epoch, state.stage_epoch]
        probe.record("epoch", [position, self.seen, metrics_of(state).epoch_values])

    def on_stage_end(self, state):
        probe.record("end", [state.epoch, state.stage_epoch, probe.fingerprint(state.model)])
        keep_curves(state)


def keep_curves(state):
    """Early releases never flush, and tensorboardX overwrites a file opened in the same second."""
    for logger in () if since(19, 8, 3) else state.loggers:
        for writer in getattr(logger, "loggers", {}).values():
            writer.close()
    if "tensorboardX" in sys.modules:
        time.sleep(1)


if since(20, 1, 3):

    @registry.Transform
    class Jitter:
        def __init__(self, scale):
            self.scale = scale

        def __call__(self, features):
            return {"features": features + self.scale * torch.rand(64)}


class Rows(torch.utils.data.Dataset):
    def __init__(self, start, stop, transform=dict):
        self.rows, self.transform = probe.digits(start, stop), transform

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        features, label = self.rows[index]
        return self.transform({"features": features, "targets": label})


class Experiment(ConfigExperiment):
    def get_datasets(self, stage, **unused):
        probe.record("datasets", torch.rand(1))
        transforms = [
            self.get_transforms(stage, name) if since(20, 1, 3) else dict
            for name in ("train", "valid")
        ]
        return {"train": Rows(0, 72, transforms[0]), "valid": Rows(100, 120, transforms[1])}

    def get_callbacks(self, stage):
        callbacks = super().get_callbacks(stage)
        probe.record("callbacks", [torch.rand(1), names_of(callbacks)])
        return callbacks


class Runner(SupervisedRunner):
    def __init__(self, **arguments):
        probe.record("runner", sorted(arguments))
        super().__init__(**arguments)


def names_of(callbacks):
    return list(callbacks) if isinstance(callbacks, dict) else len(callbacks)
