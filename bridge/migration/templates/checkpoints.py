"""How one stage hands its result to the next."""

import os
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn
from torch.optim import Optimizer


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


def continue_optimizer(optimizer: Optimizer, path: str) -> None:
    """Take over its state, and give all groups this stage's rate and other options."""
    options = dict(optimizer.defaults)
    optimizer.load_state_dict(read_checkpoint(path)["optimizer_states"][0])
    for group in optimizer.param_groups:
        group.update(options)


class BestCheckpoint(ModelCheckpoint):
    """A Trainer tells two checkpoint callbacks with one monitor apart by their class."""
