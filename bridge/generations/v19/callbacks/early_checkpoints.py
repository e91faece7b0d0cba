"""The checkpoint callbacks before 19.08.7, with the defaults and hooks of their time."""

from typing import Any

from bridge.callbacks.console_lines import say_saved
from bridge.callbacks.store import copies
from bridge.generations.v19 import components
from bridge.generations.v19.callbacks.checkpoint import CheckpointCallback
from bridge.generations.v19.callbacks.iterations import IterationCheckpointCallback
from bridge.generations.v19.state import RunnerState


class KeepThreeCheckpointCallback(CheckpointCallback):
    def __init__(
        self,
        save_n_best: int = 3,
        resume: str | None = None,
        resume_dir: str | None = None,
        metric_filename: str = "_metrics.json",
    ) -> None:
        super().__init__(save_n_best, resume, resume_dir, metric_filename)


class _PackHook:
    def pack_checkpoint(self, **kwargs: Any) -> dict[str, Any]:
        return components.pack_checkpoint(**kwargs)

    def _pack_parts(self, **entries: Any) -> dict[str, Any]:
        return self.pack_checkpoint(**entries)


class HookedCheckpointCallback(_PackHook, KeepThreeCheckpointCallback):
    """Before 19.08: goes through `pack_checkpoint` and `save_checkpoint`, with no metrics file."""

    def save_checkpoint(
        self,
        logdir: Any,
        checkpoint: dict[str, Any],
        is_best: bool,
        save_n_best: int = 5,
        main_metric: str = "loss",
        minimize_metric: bool = True,
    ) -> None:
        name = self.get_checkpoint_suffix(checkpoint)
        path = self._store_in(logdir).write(checkpoint, name, *copies(is_best))
        self.top_best_metrics.append((path, checkpoint["valid_metrics"][main_metric]))
        self._prune(minimize_metric, save_n_best)

    def _save_epoch(self, **arguments: Any) -> None:
        self.save_checkpoint(**arguments, save_n_best=self.save_n_best)


class HookedIterationCheckpointCallback(_PackHook, IterationCheckpointCallback):
    """Likewise; `last_checkpoints` holds paths alone."""

    def save_checkpoint(self, logdir: Any, checkpoint: dict[str, Any], save_n_last: int) -> None:
        name = self.get_checkpoint_suffix(checkpoint)
        self.last_checkpoints.append(self._store_in(logdir).write(checkpoint, name))
        say_saved(self.last_checkpoints[-1])
        self._prune(save_n_last)

    def _kept_paths(self) -> list[str]:
        return self.last_checkpoints

    def _save_batch(self, state: RunnerState) -> None:
        checkpoint = self._pack(state, epoch_metrics=None, valid_metrics=None)
        self.save_checkpoint(
            logdir=state.logdir, checkpoint=checkpoint, save_n_last=self.save_n_last
        )
