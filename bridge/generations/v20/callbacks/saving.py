"""What the checkpoint callbacks share, and the one that saves by iteration."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from bridge.base.files import write_json
from bridge.base.ranks import is_main_process
from bridge.base.state import keys
from bridge.generations.v19.callbacks.savers import Saver
from bridge.generations.v20 import components, resuming
from bridge.generations.v20.callback import CallbackOrder, get_original_callback
from bridge.generations.v20.release import quirks
from bridge.notices import notify
from bridge.runtime.host import DETACHED
from bridge.runtime.loggers.console import say

_SETTINGS = ("checkpoint_data", "main_metric", "minimize_metric", "valid_loader")


def pack_runner(runner: Any) -> dict[str, Any]:
    """The components, with the position in the run and the epoch's metrics."""
    position = runner.stage, runner.loader_key, runner.loader_batch_step
    return components.pack_checkpoint(
        **{name: getattr(runner, name) for name in ("model", *resuming.TRAINING_PARTS)},
        **{name: dict(getattr(runner, name)) for name in ("epoch_metrics", "valid_metrics")},
        **dict(zip(quirks().checkpoint_position_keys, position, strict=True)),
        **{name: getattr(runner, name) for name in ("epoch", "global_epoch", *_SETTINGS)},
    )


def ends_on_last(runner: Any) -> bool:
    """With `save_n_best=0`, `last` is written as the stage ends, so its weights must be there."""
    callbacks = map(get_original_callback, runner.callbacks.values())
    return any(getattr(it, "save_n_best", None) == 0 for it in callbacks)


def listing(kept: Iterable[tuple[Any, ...]], history: Iterable[Any]) -> dict[str, Any]:
    """The metrics of the kept files by stem, then every record by number."""
    by_stem = {Path(record[0]).stem: record[-1] for record in kept}
    return by_stem | {f"epoch_{index}": record for index, record in enumerate(history)}


class BaseCheckpointCallback(Saver, resuming.ICheckpointCallback):
    """Writes the metrics file, and a rescue checkpoint when a run fails.

    20.09 made `get_checkpoint_suffix` and `save_metric` private; either name can be overridden.
    """

    _state_keys = keys("metrics")

    def __init__(self, metrics_filename: str = "_metrics.json") -> None:
        super().__init__(CallbackOrder.external)  # every rank loads; the host lets rank 0 write
        self.metrics_filename = metrics_filename
        self.metrics: dict[str, Any] = {}

    def get_checkpoint_suffix(self, checkpoint: Mapping[str, Any]) -> str:
        return "checkpoint"

    def _get_checkpoint_suffix(self, checkpoint: Mapping[str, Any]) -> str:
        return self.get_checkpoint_suffix(checkpoint)

    def save_metric(self, logdir: Any, metrics: Mapping[str, Any]) -> None:
        write_json(Path(logdir, "checkpoints", self.metrics_filename), metrics)

    def _save_metric(self, logdir: Any, metrics: Mapping[str, Any]) -> None:
        self.save_metric(logdir, metrics)

    def _write(
        self,
        logdir: Any,
        checkpoint: Any,
        stem: str,
        is_best: bool = False,
        is_last: bool = False,
        ending: str = "",
    ) -> str:
        folder, save = Path(logdir, "checkpoints"), self._host.save
        return components.save_checkpoint(checkpoint, folder, stem, is_best, is_last, ending, save)

    def on_exception(self, runner: Any) -> None:
        if runner.logdir is None or runner.exception is None or not is_main_process():
            return
        self._host = DETACHED
        try:
            checkpoint, error = pack_runner(runner), type(runner.exception).__name__
            stem = f"{self._get_checkpoint_suffix(checkpoint)}.exception_{error}"
            say(f"Rescue checkpoint: {self._write(runner.logdir, checkpoint, stem)}")
            self.metrics[stem] = runner.valid_metrics
            self._save_metric(runner.logdir, self.metrics)
        except Exception as failure:  # must not hide the exception that ended the run
            notify(f"no rescue checkpoint could be saved: {failure}")


class IterationCheckpointCallback(BaseCheckpointCallback):
    """Saves after every `period` batches of any loader, and keeps the last `save_n_last`."""

    _state_keys = keys("last_checkpoints metrics_history", iteration_counter="_iteration_counter")

    def __init__(
        self,
        save_n_last: int = 1,
        period: int = 100,
        stage_restart: bool = True,
        metrics_filename: str = "_metrics_iter.json",
        load_on_stage_end: str | None = "best_full",
    ) -> None:
        super().__init__(metrics_filename)
        self.save_n_last, self.period, self.stage_restart = save_n_last, period, stage_restart
        if not quirks().iteration_saver_loads_best and load_on_stage_end == "best_full":
            load_on_stage_end = None  # the default came with the argument, in 20.05
        self.load_on_stage_end = load_on_stage_end
        self.last_checkpoints: list[tuple[str, Any]] = []
        self.metrics_history: list[Any] = []
        self._iteration_counter = 0

    def get_checkpoint_suffix(self, checkpoint: Mapping[str, Any]) -> str:
        stage, epoch = resuming.stage_of(checkpoint), checkpoint["epoch"]
        return f"{stage}.epoch.{epoch}.iter.{self._iteration_counter}"

    def process_metrics(self) -> dict[str, Any]:
        self.metrics = listing(self.last_checkpoints, self.metrics_history)
        return self.metrics

    def truncate_checkpoints(self, **kwargs: Any) -> None:
        while len(self.last_checkpoints) > self.save_n_last:
            self._discard(self.last_checkpoints.pop(0)[0])

    def _kept_paths(self) -> list[str]:
        return [path for path, _ in self.last_checkpoints]

    def process_checkpoint(self, logdir: Any, checkpoint: Any, batch_metrics: Any) -> None:
        path = self._write(logdir, checkpoint, self._get_checkpoint_suffix(checkpoint))
        self.last_checkpoints.append((path, batch_metrics))
        self.metrics_history.append(batch_metrics)
        self.truncate_checkpoints()
        self._save_metric(logdir, self.process_metrics())

    def on_stage_start(self, runner: Any) -> None:
        self._join_stage(runner._host)
        self.last_checkpoints, self.metrics_history, self.metrics = [], [], {}
        if runner.logdir is None:
            notify("IterationCheckpointCallback saves nothing without a logdir")
        if self.stage_restart:
            self._iteration_counter = 0

    def on_batch_end(self, runner: Any) -> None:
        self._iteration_counter += 1
        if self._iteration_counter % self.period == 0 and runner.logdir is not None:
            self._host = runner._host
            self.process_checkpoint(
                logdir=runner.logdir,
                checkpoint=pack_runner(runner),
                batch_metrics=runner.batch_metrics,
            )

    def on_stage_end(self, runner: Any) -> None:
        self._host, source = DETACHED, self.load_on_stage_end
        # In a stage without a best epoch, the file would be an earlier run's.
        has_best = runner.is_infer_stage or runner.best_valid_metrics
        is_wanted = source in ("best", "best_full") and has_best and not ends_on_last(runner)
        if is_wanted and resuming.exists(runner, source):
            resuming.load_into(filename=source, runner=runner, load_full=source == "best_full")
