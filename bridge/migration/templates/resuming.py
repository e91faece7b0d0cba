"""Goes on from a `.pth` file as Catalyst did. For a `.ckpt`, use `trainer.fit(ckpt_path=...)`."""

from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.callbacks import ModelCheckpoint

from . import quirks
from .results import PthCheckpoints, PthWeights, parts_of, unwrapped


def resume(module: Any, path: Any, weights_alone: bool = False) -> dict[str, Any]:
    """Loads the weights, and any state of the other parts. Returns what the file holds."""
    saved = torch.load(path, map_location="cpu", weights_only=True)
    unwrapped(module.model).load_state_dict(saved.get("model_state_dict", saved))
    has_states = any(key.startswith("optimizer") and key.endswith("_state_dict") for key in saved)
    for key, part in parts_of(module).items() if has_states and not weights_alone else ():
        if part.state_dict():
            part.load_state_dict(saved[key])
    keep_earlier_best(module.trainer, Path(path).parent)
    return dict(saved)


def count_on(module: Any, epochs: int, all_epochs: int, batches: int = 0, samples: int = 0) -> None:
    """`epochs` count towards `max_epochs`, and `all_epochs` include those of earlier trainings."""
    trainer, before = module.trainer, all_epochs - epochs
    for progress in (
        trainer.fit_loop.epoch_progress.current,
        trainer.fit_loop.epoch_progress.total,
    ):
        progress.ready = progress.started = progress.processed = progress.completed = epochs
    if hasattr(module, "run"):
        counts = module.run.counts
        counts["epochs"], counts["epochs_before"] = epochs, before
        for scope in ("stage", "all") if epochs else ("all",):
            counts[f"{scope}_batches"] = batches // trainer.world_size
            counts[f"{scope}_samples"] = samples // trainer.world_size
    for callback in trainer.callbacks:
        if isinstance(callback, PthCheckpoints):
            callback.epochs_before = before
    quirks.seed_on_from(trainer, all_epochs, before)


def keep_earlier_best(trainer: Any, folder: Path | None = None) -> None:
    """An epoch must beat the best that the earlier run left, in this folder or else in any."""
    for saver in trainer.callbacks:
        is_ranked = isinstance(saver, PthWeights) and saver.monitor
        is_its = is_ranked and (folder is None or saver.folder.resolve() == folder.resolve())
        if is_its and (score := saver.earlier_best()) is not None:
            saver.best = saver.sign * score
            _set_score_to_beat(
                trainer, str(saver.monitor), torch.tensor(score, dtype=torch.float64)
            )


def _set_score_to_beat(trainer: Any, monitor: str, score: torch.Tensor) -> None:
    for saver in trainer.checkpoint_callbacks:
        if isinstance(saver, ModelCheckpoint) and (saver.monitor, saver.save_top_k) == (monitor, 1):
            path = saver.format_checkpoint_name({})
            saver.best_k_models, saver.kth_best_model_path = {path: score}, path
            saver.kth_value = score
