"""Projects of built-in parts for every generation, in which each setting changes the result."""

import copy
from pathlib import Path

import yaml

from bridge import releases

PARTS = '''
import random

import torch
from torch import nn


class Net(nn.Module):
    """A comment of the user's."""

    def __init__(self, hidden: int = 8, note="none"):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, hidden), nn.BatchNorm1d(hidden), nn.Dropout(0.2))
        self.head = nn.Linear(hidden, 3)  # three classes
        self.note = note

    def forward(self, features):
        return self.head(self.body(features).tanh())


class Points(torch.utils.data.Dataset):
    """Drawn once, and jittered whenever they are read."""

    def __init__(self, rows, wrong=False):
        self.points = torch.randn(rows, 4)
        self.labels = (self.points[:, :3].argmax(dim=1) + wrong) % 3

    def __len__(self):
        return len(self.points)

    def __getitem__(self, index):
        jitter = 0.1 * torch.randn(4) + 0.1 * random.random()
        return self.points[index] + jitter, self.labels[index]
'''

EXPERIMENT = """
from catalyst.dl import ConfigExperiment, SupervisedRunner as Runner, registry

from .parts import Net, Points

registry.Model(Net)


class Experiment(ConfigExperiment):
    def _postprocess_model_for_stage(self, stage, model):
        model.head.bias.requires_grad_(stage != "second")
        return model

    def get_datasets(self, stage, rows, **kwargs):
        return {"train": Points(rows), "valid": Points(22, wrong=True), "valid_more": Points(9)}
"""

RUNNER = """
from catalyst import dl
from catalyst.registry import REGISTRY

from .parts import Net, Points


class Runner(dl.SupervisedConfigRunner):
    def get_datasets(self, stage):
        return {"train": Points(43), "valid": Points(22, wrong=True), "valid_more": Points(9)}


REGISTRY.add(Net, Runner)
"""


def write(release, change=None):
    """Into the working folder. Returns the words for `migrate` and `verify`."""
    found = releases.find(release)
    config = {19: _staged, 20: _staged, 21: _config_runner, 22: _calls}[found.generation](found)
    if change:
        change(config)
    Path("src").mkdir(exist_ok=True)
    Path("src/parts.py").write_text(PARTS)
    Path("src/__init__.py").write_text({21: RUNNER, 22: ""}.get(found.generation, EXPERIMENT))
    Path("config.yml").write_text(yaml.safe_dump(config, sort_keys=False))
    return ["config.yml", "--catalyst", release]


def _staged(release):
    """The validation labels are wrong, so the first epoch is the best and a stage stops early."""
    quirks = release.quirks
    clip = {"func": "clip_grad_norm_", "max_norm": 0.3}
    decay = {} if getattr(quirks, "parameter_groups", "") == "by_bias" else {"weight_decay": 0.05}
    callbacks = {
        "loss": {"callback": "CriterionCallback", "multiplier": 2},
        "optimizer": {"callback": "OptimizerCallback", "grad_clip_params": clip},
        "accuracy": {"callback": "AccuracyCallback", "accuracy_args": [1, 2]},
        "saver": {"callback": "CheckpointCallback", "save_n_best": 2},
    }

    def stage(scheduler, arguments, **more):
        more["schedule"] = {"callback": "SchedulerCallback", **arguments}
        return {"callbacks_params": more, "scheduler_params": scheduler}

    # An optimizer of the trainable parameters alone cannot go on with another set of them.
    continues = getattr(quirks, "parameter_groups", "") != "trainable"
    plateau = {"scheduler": "ReduceLROnPlateau", "patience": 0, "factor": 0.5}
    steps = {"scheduler": "StepLR", "step_size": 4, "gamma": 0.8}
    return {
        "args": {"expdir": "src", "logdir": "logs"},
        "model_params": {"model": "Net", "hidden": 6},
        "stages": {
            "data_params": {"batch_size": 8, "num_workers": 0, "rows": 43},
            "state_params": {"num_epochs": 3},
            "criterion_params": {"criterion": "CrossEntropyLoss"},
            "optimizer_params": {"optimizer": "SGD", "lr": 0.2, "momentum": 0.5, **decay},
            "callbacks_params": callbacks,
            "first": {
                **stage(plateau, {}, stop={"callback": "EarlyStoppingCallback", "patience": 2}),
                "state_params": {"num_epochs": 6},
            },
            "second": stage(steps, {"mode": "batch"}, optimizer={"accumulation_steps": 5}),
            "third": {"optimizer_params": {"load_from_previous_stage": continues, "lr": 0.05}},
        },
    }


def _callbacks(prefix=""):
    keys = {"input_key": "logits", "target_key": "targets"}
    watch = {"loader_key": "valid", "metric_key": "loss"}
    entries = {
        "loss": ("Criterion", {**keys, "metric_key": "loss"}),
        "accuracy": ("Accuracy", {**keys, "num_classes": 3}),
        "schedule": ("Scheduler", watch),
        "stop": ("EarlyStopping", {**watch, "patience": 2, "minimize": True}),
    }
    return {
        key: {"_target_": f"{prefix}{it}Callback", **rest} for key, (it, rest) in entries.items()
    }


def _config_runner(release):
    saver = {
        "_target_": "CheckpointCallback",
        "logdir": "logs/checkpoints",
        "loader_key": "valid",
        "metric_key": "loss",
        "minimize": True,
    }
    optimizer = {"_target_": "OptimizerCallback", "metric_key": "loss"}
    if release.numbers >= (21, 5):
        optimizer |= {"grad_clip_fn": "clip_grad_norm_", "grad_clip_params": {"max_norm": 0.3}}
    first = {
        "num_epochs": 6,
        "loaders": {"batch_size": 8},
        "criterion": {"_target_": "CrossEntropyLoss"},
        "optimizer": {"_target_": "SGD", "lr": 0.2, "momentum": 0.5, "weight_decay": 0.05},
        "scheduler": {"_target_": "ReduceLROnPlateau", "patience": 0, "factor": 0.5},
        "callbacks": {**_callbacks(), "optimizer": optimizer, "saver": saver},
    }
    second = copy.deepcopy(first)
    second["callbacks"]["saver"]["load_on_stage_start"] = "best"
    second["callbacks"]["optimizer"]["accumulation_steps"] = 4
    return {
        "args": {"expdir": "src", "logdir": "logs"},
        "runner": {"_target_": "Runner"},
        "model": {"_target_": "Net", "hidden": 6},
        "stages": {"first": first, "second": second},
    }


def _calls(_):
    def loader(shuffle=False, **arguments):
        dataset = {"_target_": "src.parts.Points", **arguments}
        own = {"batch_size": 8, "shuffle": shuffle}
        return {"_target_": "torch.utils.data.DataLoader", "dataset": dataset, **own}

    clip = {"grad_clip_fn": "torch.nn.utils.clip_grad_norm_", "grad_clip_params": {"max_norm": 0.3}}
    backward = {"_target_": "catalyst.dl.BackwardCallback", "metric_key": "loss", **clip}
    optimizer = {"_target_": "torch.optim.SGD", "params": {"_var_": "net.parameters"}, "lr": 0.2}
    scheduler = {"_target_": "torch.optim.lr_scheduler.StepLR", "step_size": 1, "gamma": 0.5}
    train = {
        "_call_": "train",
        "criterion": {"_target_": "torch.nn.CrossEntropyLoss"},
        "optimizer": {**optimizer, "_var_": "optimizer"},
        "scheduler": {**scheduler, "optimizer": {"_var_": "optimizer"}},
        "loaders": {"train": loader(True, rows=43), "valid": loader(rows=22, wrong=True)},
        "callbacks": {**_callbacks("catalyst.dl."), "backward": backward},
        "num_epochs": 6,
        "seed": 5,
        "logdir": "logs",
    }
    return {
        "seed": {"_target_": "catalyst.utils.set_global_seed", "_mode_": "call", "seed": 3},
        "runner": {
            "_target_": "catalyst.dl.SupervisedRunner",
            "model": {"_var_": "net", "_target_": "src.parts.Net", "hidden": 6},
        },
        "run": [train],
    }
