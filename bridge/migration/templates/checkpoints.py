"""What becomes of the checkpoints of an earlier stage or run."""

import itertools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from torch import nn
from torch.optim import Optimizer


def keep_earlier_run(trainer: Trainer) -> None:
    """Its `best.ckpt` becomes `best.ckpt.1`, and so on. A run that is resumed keeps its names."""
    savers = [one for one in trainer.checkpoint_callbacks if isinstance(one, ModelCheckpoint)]
    resumed = Path(trainer.ckpt_path).resolve().parent if trainer.ckpt_path else None
    for folder in {Path(saver.dirpath or ".").resolve() for saver in savers} - {resumed}:
        number = next(n for n in itertools.count(1) if not any(folder.glob(f"*.ckpt.{n}")))
        for file in sorted(folder.glob("*.ckpt")) if trainer.is_global_zero else ():
            print(f"Keeping {file} as {file.rename(f'{file}.{number}').name}")


def read_checkpoint(path: str) -> dict[str, Any]:
    return torch.load(path, map_location="cpu", weights_only=True)


def load_weights(module: nn.Module, path: str | None, part: str = "model") -> None:
    """Those of the network or the criterion alone. Catalyst's own files open too."""
    if not (path and os.path.exists(path)):
        return  # `--ckpt_path` may still give them: see `require_stage_before`
    saved = read_checkpoint(path)
    if "pytorch-lightning_version" not in saved:
        weights = saved.get(f"{part}_state_dict", saved)
        members = dict(module.items()) if isinstance(module, nn.ModuleDict) else {}
        apart = {key: weights.get(f"{part}_{key}_state_dict", weights.get(key)) for key in members}
        if not apart or None in apart.values():
            module.load_state_dict(weights)
            return
        for key, member in members.items():  # each of a dict of models had an entry of its own
            member.load_state_dict(apart[key])
        return
    own = {key: value for key, value in saved["state_dict"].items() if key.startswith(f"{part}.")}
    nn.ModuleDict({part: module}).load_state_dict(own)


def frozen_in(model: nn.Module) -> list[str]:
    return [name for name, parameter in model.named_parameters() if not parameter.requires_grad]


def freeze_as_before(model: nn.Module, path: str | None) -> None:
    """What the stage before left frozen stays so."""
    if path and os.path.exists(path):
        frozen = read_checkpoint(path)["frozen"]
        for name, parameter in model.named_parameters():
            parameter.requires_grad_(name not in frozen)


def require_stage_before(trainer: Trainer, path: str | None) -> None:
    if path and not trainer.ckpt_path and not os.path.exists(path):
        raise FileNotFoundError(f"{path} is missing: run the stage before, or give --ckpt_path")


def load_optimizer(optimizer: Optimizer, path: str, index: int = 0) -> None:
    optimizer.load_state_dict(read_checkpoint(path)["optimizer_states"][index])


def load_scheduler(scheduler: Any, path: str, index: int = 0) -> None:
    scheduler.load_state_dict(read_checkpoint(path)["lr_schedulers"][index])


def continue_optimizer(
    optimizer: Optimizer, path: str, options: list[str], by_group: bool = False, index: int = 0
) -> None:
    """Take over its state, but keep this stage's `options`: each group's own, or one for all."""
    defaults = optimizer.defaults
    kept = [
        {name: defaults[name] for name in options if name in defaults}
        for _ in optimizer.param_groups
    ]
    for group, values in zip(optimizer.param_groups, kept, strict=True) if by_group else ():
        values.update({name: group[name] for name in defaults if group[name] != defaults[name]})
    load_optimizer(optimizer, path, index)
    for group, values in zip(optimizer.param_groups, kept, strict=True):
        group.update(values)


class EpochCheckpoint(ModelCheckpoint):
    """Also saves an epoch without an optimizer step, which `ModelCheckpoint` passes over.

    Args:
        min_delta: The gain by which an epoch replaces the best. By default any gain does.
    """

    def __init__(self, min_delta: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.min_delta = min_delta

    def check_monitor_top_k(self, trainer: Trainer, current: torch.Tensor | None = None) -> bool:
        if self.min_delta is None or current is None or not self.best_k_models:
            return super().check_monitor_top_k(trainer, current)
        sign = 1 if self.mode == "min" else -1
        is_better = sign * current.item() <= sign * self.kth_value.item() - self.min_delta
        return trainer.strategy.reduce_boolean_decision(is_better)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._last_global_step_saved = -1
        super().on_train_epoch_end(trainer, pl_module)


class RankByValidation(EpochCheckpoint):
    """An epoch without validation ranks below all others."""

    def _monitor_candidates(self, trainer: Any) -> dict[str, torch.Tensor]:
        candidates = super()._monitor_candidates(trainer)
        if self.monitor and self.monitor.partition("/")[0] not in trainer.datamodule.due():
            candidates[self.monitor] = torch.tensor(torch.inf if self.mode == "min" else -torch.inf)
        return candidates


class BestByValidation(RankByValidation):
    """A Trainer tells two checkpoint callbacks with one monitor apart by their class."""


class BestCheckpoint(EpochCheckpoint):
    """A Trainer tells two checkpoint callbacks with one monitor apart by their class."""


class BatchCheckpoint(Callback):
    """Saves after every `period` batches, and keeps the latest. Validation batches count too."""

    def __init__(self, dirpath: str, period: int, keep: int) -> None:
        self.dirpath, self.period, self.keep = dirpath, period, keep
        self.batches, self.kept = 0, list[str]()

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if trainer.state.fn != "fit":
            return
        self.batches += 1
        if self.batches % self.period:
            return
        name = f"epoch={trainer.current_epoch}-batch={self.batches}.ckpt"
        self.kept.append(os.path.join(self.dirpath, name))
        trainer.save_checkpoint(self.kept[-1])
        while len(self.kept) > self.keep:
            trainer.strategy.remove_checkpoint(self.kept.pop(0))

    on_validation_batch_end = on_train_batch_end

    def state_dict(self) -> dict[str, Any]:
        return {"batches": self.batches}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.batches = state_dict["batches"]


class StopByValidation(EarlyStopping):
    """Passes over the epochs without validation."""

    def on_train_epoch_end(self, trainer: Any, pl_module: LightningModule) -> None:
        if self.monitor.partition("/")[0] in trainer.datamodule.due():
            super().on_train_epoch_end(trainer, pl_module)


class InclusiveEarlyStopping(EarlyStopping):
    """A gain of exactly `min_delta` is progress, as it was in Catalyst.

    Args:
        first_is_bad: The first score counts as an epoch without progress.
    """

    def __init__(
        self, monitor: str, mode: str, patience: int, min_delta: float, first_is_bad: bool = False
    ) -> None:
        super().__init__(monitor, patience=patience, mode=mode, check_finite=False)
        self.margin, self.first_is_bad = min_delta, first_is_bad
        self.best_score = torch.tensor(torch.inf if mode == "min" else -torch.inf)

    @property
    def monitor_op(self) -> Callable[..., Any]:
        if self.mode == "min":
            return lambda score, best: score <= best - self.margin
        return lambda score, best: score >= best + self.margin

    def on_train_epoch_end(self, trainer: Any, pl_module: LightningModule) -> None:
        due = getattr(trainer.datamodule, "due", None)
        if due and self.monitor.partition("/")[0] not in due():
            return
        is_first, waited = self.best_score.isinf(), self.wait_count
        super().on_train_epoch_end(trainer, pl_module)
        if self.first_is_bad and is_first:
            self.wait_count = waited + 1
            trainer.should_stop |= self.wait_count >= self.patience
