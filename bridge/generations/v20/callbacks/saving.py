"""What the checkpoint callbacks share, and the one that saves by iteration."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bridge.base.files import write_json
from bridge.base.state import keys
from bridge.callbacks.console_lines import say_saved
from bridge.callbacks.store import COMPONENTS, describe_load
from bridge.callbacks.view import optional
from bridge.descriptions.decisions import BatchCheckpoints
from bridge.generations.experiments.callbacks.saving import BatchSaving, Saving, by_number, by_stem
from bridge.generations.v20 import components, resuming
from bridge.generations.v20.callback import CallbackOrder, get_original_callback
from bridge.generations.v20.release import quirks
from bridge.generations.v20.state import StageFields
from bridge.generations.v20.view import View
from bridge.runtime.host import DETACHED

_SETTINGS = ("checkpoint_data", "main_metric", "minimize_metric", "valid_loader")


def pack_runner(runner: StageFields) -> dict[str, Any]:
    """The components, with the position in the run and the epoch's metrics."""
    position = (*quirks().checkpoint_position_keys, "epoch", "global_epoch")
    return components.pack_checkpoint(
        **{name: getattr(runner, name) for name in COMPONENTS},
        **{name: dict(getattr(runner, name)) for name in ("epoch_metrics", "valid_metrics")},
        **{name: getattr(runner, name) for name in (*position, *_SETTINGS)},
    )


def ends_on_last(runner: StageFields) -> bool:
    """With `save_n_best=0`, `last` is written as the stage ends, so its weights must be there."""
    callbacks = map(get_original_callback, View(runner).callbacks.values())
    return any(getattr(callback, "save_n_best", None) == 0 for callback in callbacks)


class BaseCheckpointCallback(Saving, resuming.ICheckpointCallback):
    """Writes the metrics file, and a rescue checkpoint when a run fails.

    20.09 made `get_checkpoint_suffix` and `save_metric` private; either name can be overridden.
    """

    def __init__(self, metrics_filename: str = "_metrics.json") -> None:
        super().__init__(CallbackOrder.external)
        self.metrics_filename, self.metrics = metrics_filename, {}

    def get_checkpoint_suffix(self, checkpoint: Mapping[str, Any]) -> str:
        return "checkpoint"

    def _get_checkpoint_suffix(self, checkpoint: Mapping[str, Any]) -> str:
        return self.get_checkpoint_suffix(checkpoint)

    def save_metric(self, logdir: Any, metrics: Mapping[str, Any]) -> None:
        write_json(Path(logdir, "checkpoints", self.metrics_filename), metrics)

    def _save_metric(self, logdir: Any, metrics: Mapping[str, Any]) -> None:
        self.save_metric(logdir, metrics)

    def _pack_epoch(self, runner: StageFields) -> dict[str, Any]:
        return pack_runner(runner)

    def _name_of(self, checkpoint: Mapping[str, Any]) -> str:
        return self._get_checkpoint_suffix(checkpoint)

    def _write_metrics(self, logdir: Any, metrics: Mapping[str, Any]) -> None:
        self._save_metric(logdir, metrics)


class IterationCheckpointCallback(BatchSaving, BaseCheckpointCallback):
    """Saves after every `period` batches of any loader, and keeps the last `save_n_last`."""

    _state_keys = keys("metrics_history")

    def __init__(
        self,
        save_n_last: int = 1,
        period: int = 100,
        stage_restart: bool = True,
        metrics_filename: str = "_metrics_iter.json",
        load_on_stage_end: str | None = "best_full",
    ) -> None:
        super().__init__(metrics_filename)
        self._plan_saving(save_n_last, stage_restart)
        self.period = period
        if not quirks().iteration_saver_loads_best and load_on_stage_end == "best_full":
            load_on_stage_end = None  # the default came with the argument, in 20.05
        self.load_on_stage_end = load_on_stage_end
        self.metrics_history: list[Any] = []

    @property
    def _batches_per_save(self) -> int:
        return self.period

    @property
    def __best_to_load(self) -> str | None:
        return self.load_on_stage_end if self.load_on_stage_end in ("best", "best_full") else None

    def describe(self) -> BatchCheckpoints:
        return self._describe_saving(at_end=describe_load(self.__best_to_load))

    def get_checkpoint_suffix(self, checkpoint: Mapping[str, Any]) -> str:
        stage, epoch = resuming.stage_of(checkpoint), checkpoint["epoch"]
        return f"{stage}.epoch.{epoch}.iter.{self._iteration_counter}"

    def process_metrics(self) -> dict[str, Any]:
        self.metrics = by_stem(self.last_checkpoints) | by_number(self.metrics_history)
        return self.metrics

    def process_checkpoint(self, logdir: Any, checkpoint: Any, batch_metrics: Any) -> None:
        path = self._store_in(logdir).write(checkpoint, self._get_checkpoint_suffix(checkpoint))
        self.last_checkpoints.append((path, batch_metrics))
        self.metrics_history.append(batch_metrics)
        self.truncate_checkpoints()
        self._save_metric(logdir, self.process_metrics())
        say_saved(path)

    def on_stage_start(self, runner: StageFields) -> None:
        self._join_stage(runner)
        self.metrics_history = []

    def _save_batch(self, runner: StageFields) -> None:
        self.process_checkpoint(
            logdir=runner.logdir, checkpoint=pack_runner(runner), batch_metrics=runner.batch_metrics
        )

    def on_stage_end(self, runner: StageFields) -> None:
        self._host, source = DETACHED, self.__best_to_load
        if source is None or ends_on_last(runner):
            return
        # In a stage without a best epoch, the file would be an earlier run's.
        has_best = optional(runner, "best_valid_metrics", Mapping, True)
        if (has_best or View(runner).is_inference) and resuming.exists(runner, source):
            resuming.say_going_back(runner, source)
            resuming.load_into(filename=source, runner=runner, load_full=source == "best_full")
