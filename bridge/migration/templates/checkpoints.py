"""What becomes of the checkpoints of an earlier stage or run."""

import itertools
import os
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn
from torch.optim import Optimizer


def keep_earlier_run(trainer: Trainer) -> None:
    """Its `best.ckpt` becomes `best.ckpt.1`, and so on. A run that is resumed keeps its names."""
    savers = [it for it in trainer.checkpoint_callbacks if isinstance(it, ModelCheckpoint)]
    resumed = Path(trainer.ckpt_path).resolve().parent if trainer.ckpt_path else None
    for folder in {Path(it.dirpath or ".").resolve() for it in savers} - {resumed}:
        number = next(n for n in itertools.count(1) if not any(folder.glob(f"*.ckpt.{n}")))
        for file in sorted(folder.glob("*.ckpt")) if trainer.is_global_zero else ():
            print(f"Keeping {file} as {file.rename(f'{file}.{number}').name}")


def read_checkpoint(path: str) -> dict[str, Any]:
    return torch.load(path, map_location="cpu", weights_only=True)


def load_weights(model: nn.Module, path: str) -> None:
    """Those of the network alone, since a stage may have another criterion."""
    if not os.path.exists(path):
        return  # `--ckpt_path` may still give them: see `require_stage_before`
    state = read_checkpoint(path)["state_dict"]
    own = {key: it for key, it in state.items() if key.startswith("model.")}
    nn.ModuleDict({"model": model}).load_state_dict(own)


def require_stage_before(trainer: Trainer, path: str | None) -> None:
    if path and not trainer.ckpt_path and not os.path.exists(path):
        raise FileNotFoundError(f"{path} is missing: run the stage before, or give --ckpt_path")


def continue_optimizer(optimizer: Optimizer, path: str, by_group: bool) -> None:
    """Take over its state, with this stage's options: each group's own, or the same for all."""
    own = [group if by_group else optimizer.defaults for group in optimizer.param_groups]
    options = [{name: values[name] for name in optimizer.defaults} for values in own]
    optimizer.load_state_dict(read_checkpoint(path)["optimizer_states"][0])
    for group, values in zip(optimizer.param_groups, options, strict=True):
        group.update(values)


class BestCheckpoint(ModelCheckpoint):
    """A Trainer tells two checkpoint callbacks with one monitor apart by their class."""
