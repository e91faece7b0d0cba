"""Writes the config project into the working folder: `python -m releases19.prepare RELEASE`."""

import json
import sys
from pathlib import Path

from releases19 import since


def callbacks():
    """Listed against their order: the scheduler before the optimizer, the saver before both."""
    listed = {
        "entropy": {"callback": "CriterionCallback", "criterion_key": "entropy", "prefix": "ce"},
        "margin": {"callback": "Halved", "criterion_key": "margin", "prefix": "margin"},
    }
    step = {
        "callback": "OptimizerCallback",
        "accumulation_steps": 3,
        "grad_clip_params": {"func": "clip_grad_norm_", "max_norm": 0.4},
    }
    if since(19, 9, 4):
        listed["total"] = {"callback": "CriterionAggregatorCallback", "prefix": "loss"}
    else:
        step["prefix"] = "loss"
    if since(19, 12):
        listed["total"].update(loss_aggregate_fn="weighted_sum", loss_keys={"ce": 1, "margin": 3})
    if not since(19, 11, 2):
        listed["saver"] = {"callback": "CheckpointCallback"}
    listed["scheduler"] = {"callback": "SchedulerCallback", "mode": "batch"}
    iterations = {"callback": "IterationCheckpointCallback", "save_n_last": 2}
    iterations["period" if since(20, 1, 3) else "num_iters"] = 5
    return listed | {"watcher": {"callback": "Watcher"}, "optimizer": step, "often": iterations}


def config():
    second = {
        "state_params": {"num_epochs": 2},
        "optimizer_params": {"lr": 0.05, "load_from_previous_stage": True},
        "data_params": {"loaders_params": {"valid": {"batch_size": 7}}},
    }
    if since(19, 8, 7) and not since(19, 9, 2):  # these look for the optimizer in `best.pth`
        del second["optimizer_params"]["load_from_previous_stage"]
    sampler = {"sampler": "SubsetRandomSampler", "indices": list(range(5, 60))}
    second["data_params"]["samplers_params"] = {"train": sampler}
    stages = {
        "data_params": {"batch_size": 16, "num_workers": 0},
        "state_params": {"num_epochs": 4},
        "criterion_params": {
            "_key_value": True,
            "entropy": {"criterion": "CrossEntropyLoss"},
            "margin": {"criterion": "MultiMarginLoss"},
        },
        "optimizer_params": {"optimizer": "SGD", "lr": 0.3, "momentum": 0.5, "weight_decay": 0.05},
        "scheduler_params": {"scheduler": "Decay"},
        "callbacks_params": callbacks(),
        "first": {},
        "second": second,
    }
    if since(20, 1, 3):
        noise = {"_key_value": True, "features": {"transform": "Jitter", "scale": 0.3}}
        stages["transform_params"] = {"_key_value": True, "train": noise}
    return {
        "model_params": {"model": "Net"},
        "runner_params": {"input_key": "features", "input_target_key": "labels"},
        "args": {"expdir": "src", "logdir": "logs"},
        "stages": stages,
    }


if __name__ == "__main__":
    Path("release.txt").write_text(sys.argv[1])
    Path("config.json").write_text(json.dumps(config()))
    Path("src").mkdir()
    Path("src/__init__.py").write_text("from releases19.project import Experiment, Runner\n")
