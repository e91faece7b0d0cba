"""Saving epochs under `checkpoints/`, and resuming from them."""

from __future__ import annotations

import copy
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bridge.base.files import write_json
from bridge.base.ranks import is_main_process
from bridge.base.state import keys
from bridge.callbacks.packing import has_training_state
from bridge.callbacks.ranking import can_be_best, rerank
from bridge.callbacks.state_loading import naming_file
from bridge.generations.v19 import components
from bridge.generations.v19.callback import Callback, CallbackOrder, take_from_state
from bridge.generations.v19.callbacks.savers import Saver, lies_in_logdir
from bridge.generations.v19.release import quirks
from bridge.notices import notify
from bridge.runtime.host import DETACHED
from bridge.runtime.loggers.console import say
from bridge.runtime.loop.step_limits import step_suffix

if TYPE_CHECKING:
    from bridge.generations.v19.state import RunnerState

_TRAINING_PARTS = ("criterion", "optimizer", "scheduler")


def by_stem(records: Iterable[tuple[Any, ...]]) -> dict[str, Any]:
    return {Path(record[0]).stem: record[-1] for record in records}


def by_epoch(records: Iterable[Any]) -> dict[str, Any]:
    listed = records if quirks().lists_every_epoch else ()
    return {f"epoch_{index}": record for index, record in enumerate(listed)}


class BaseCheckpointCallback(Saver, Callback):
    """Writes the metrics file, and a rescue checkpoint when a run fails."""

    _state_keys = keys("metrics")

    def __init__(self, metric_filename: str = "_metrics.json") -> None:
        super().__init__(CallbackOrder.External)
        self.metric_filename = metric_filename
        self.metrics: dict[str, Any] = {}

    def get_metric(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return self.metrics

    def get_checkpoint_suffix(self, checkpoint: Mapping[str, Any]) -> str:
        epoch = checkpoint[quirks().names_checkpoints_by]
        return f"{checkpoint['stage']}.{epoch}{step_suffix()}"

    def truncate_checkpoints(self, *args: Any, **kwargs: Any) -> None: ...
    def process_checkpoint(self, *args: Any, **kwargs: Any) -> None: ...

    def save_metric(self, logdir: str | os.PathLike[str], metrics: Mapping[str, Any]) -> None:
        write_json(Path(logdir, "checkpoints", self.metric_filename), metrics)

    def _pack(self, state: RunnerState, **entries: Any) -> dict[str, Any]:
        parts = {name: getattr(state, name) for name in ("model", *_TRAINING_PARTS)}
        epochs = {
            name: getattr(state, name) + quirks().first_epoch_number
            for name in ("epoch", quirks().names_checkpoints_by)
        }
        return self._pack_parts(**parts, **entries, stage=state.stage, **epochs)

    def _pack_parts(self, **entries: Any) -> dict[str, Any]:
        return components.pack_checkpoint(**entries)

    def _pack_with_metrics(self, state: RunnerState) -> dict[str, Any]:
        epoch, valid = state.metrics.epoch_values, state.metrics.valid_values
        return self._pack(
            state,
            epoch_metrics=epoch and dict(epoch),
            valid_metrics=valid and dict(valid),
            checkpoint_data=state.checkpoint_data,
        )

    def _write(
        self, logdir: Any, checkpoint: Any, stem: str, *copies: str, ending: str = ""
    ) -> str:
        folder = Path(logdir, "checkpoints")
        return components.save_with_copies(self._host, checkpoint, folder, stem, [*copies], ending)

    def on_exception(self, state: RunnerState) -> None:
        if state.logdir is None or state.exception is None or not is_main_process():
            return
        self._host = DETACHED
        try:
            checkpoint = self._pack_with_metrics(state)
            error = type(state.exception).__name__
            stem = f"{self.get_checkpoint_suffix(checkpoint)}.exception_{error}"
            say(f"Rescue checkpoint: {self._write(state.logdir, checkpoint, stem)}")
            self.metrics[stem] = checkpoint["valid_metrics"]
            self.save_metric(state.logdir, self.metrics)
        except Exception as failure:  # must not hide the exception that ended the run
            notify(f"no rescue checkpoint could be saved: {failure}")


class CheckpointCallback(BaseCheckpointCallback):
    """Keeps a stage's `save_n_best` best epochs, `best` and `last`, each with a `_full` twin."""

    _state_keys = keys("top_best_metrics epochs_metrics")
    _follows_validations = True

    def __init__(
        self,
        save_n_best: int = 1,
        resume: str | None = None,
        resume_dir: str | None = None,
        metric_filename: str = "_metrics.json",
    ) -> None:
        super().__init__(metric_filename)
        self.save_n_best, self.resume, self.resume_dir = save_n_best, resume, resume_dir
        self.top_best_metrics: list[tuple[Any, ...]] = []
        self.epochs_metrics: list[tuple[str, float, dict[str, Any]]] = []
        self._keys_from_state = ["resume", "resume_dir"]

    @staticmethod
    def load_checkpoint(*, filename: str, state: RunnerState) -> None:
        """Restore what the file holds. Before 20.02.2 the stage then runs all of its epochs."""
        checkpoint = components.load_checkpoint(filename)
        others = [getattr(state, name) for name in _TRAINING_PARTS]
        with naming_file(filename):
            if state.optimizer is not None and not has_training_state(checkpoint):
                notify(f"{filename} holds weights alone, so the optimizer starts afresh")
                others = []
            components.unpack_checkpoint(checkpoint, state.model, *others)
        counters = ["epoch"]
        if quirks().resumes_inside_stage:
            counters = [] if state.stage.startswith("infer") else ["epoch", "stage_epoch", "stage"]
        for name in counters:
            setattr(state, name, checkpoint.get(name, getattr(state, name)))
        say(f"Loaded {filename} (epoch {state.epoch})")

    def get_metric(self, last_valid_metrics: dict[str, Any]) -> dict[str, Any]:
        kept = self.top_best_metrics
        own = kept[0][-1] if kept and can_be_best(kept[0][1]) else None
        best = {"best": scores} if (scores := self._earlier_best or own) else {}
        last = {"last": last_valid_metrics}
        rest = last | by_stem(kept) if quirks().lists_every_epoch else by_stem(kept) | last
        self.metrics = best | rest | by_epoch(self.epochs_metrics)
        return self.metrics

    def truncate_checkpoints(self, minimize_metric: bool) -> None:
        self._prune(minimize_metric, self.save_n_best)

    def _prune(self, minimize_metric: bool, keep: int) -> None:
        for path, *_ in rerank(self.top_best_metrics, lambda it: it[1], minimize_metric, keep):
            self._discard(path, has_twin=quirks().has_full_checkpoints)

    def _kept_paths(self) -> list[str]:
        return [record[0] for record in self.top_best_metrics]

    def process_checkpoint(
        self,
        logdir: Any,
        checkpoint: dict[str, Any],
        is_best: bool,
        main_metric: str = "loss",
        minimize_metric: bool = True,
    ) -> None:
        stem = self.get_checkpoint_suffix(checkpoint)
        copies = ("best", "last") if is_best else ("last",)
        if quirks().has_full_checkpoints:
            self._write(logdir, checkpoint, f"{stem}_full", *copies, ending="_full")
            checkpoint = {
                k: it for k, it in checkpoint.items() if not k.startswith(_TRAINING_PARTS)
            }
        scores = checkpoint["valid_metrics"]
        record = (self._write(logdir, checkpoint, stem, *copies), scores[main_metric], scores)
        self.top_best_metrics.append(record)
        self.epochs_metrics.append(record)
        self.truncate_checkpoints(minimize_metric=minimize_metric)
        self.save_metric(logdir, self.get_metric(scores))

    def _save_epoch(self, **arguments: Any) -> None:
        self.process_checkpoint(**arguments)

    def on_stage_start(self, state: RunnerState) -> None:
        self._join_stage(state._host)
        self.top_best_metrics, self.epochs_metrics, self.metrics = [], [], {}
        own = self.resume
        take_from_state(self, state, self._keys_from_state)
        if self.resume is not None:
            path = (
                f"{self.resume}" if self.resume_dir is None else f"{self.resume_dir}/{self.resume}"
            )
            self.load_checkpoint(filename=path, state=state)
            self.__find_earlier_best(state, path)
            # What this run was told to resume from is nothing to the next that has this callback.
            self.resume = None if quirks().resume_serves_once else own

    def __find_earlier_best(self, state: RunnerState, source: str) -> None:
        if state.stage.startswith("infer") or not lies_in_logdir(source, state.logdir):
            return
        if (path := Path(state.logdir, "checkpoints", "best.pth")).is_file():
            best = components.load_checkpoint(path)
            scores = best.get("valid_metrics") or {}
            if best.get("stage") == state.stage and state.main_metric in scores:
                self._earlier_best = scores

    def on_epoch_end(self, state: RunnerState) -> None:
        if state.stage.startswith("infer"):
            return
        checkpoint = self._pack_with_metrics(state)
        if state.logdir is None:
            if state.metrics.is_best:
                state._unsaved_best = copy.deepcopy(checkpoint)
            return
        self._host = state._host
        self._save_epoch(
            logdir=state.logdir,
            checkpoint=checkpoint,
            is_best=state.metrics.is_best
            and self._beats_earlier_best(state, state.metrics.valid_values),
            main_metric=state.main_metric,
            minimize_metric=state.minimize_metric,
        )

    def on_stage_end(self, state: RunnerState) -> None:
        self._host = DETACHED
        score = (self._earlier_best or {}).get(
            state.main_metric, state.metrics.best_main_metric_value
        )
        if self.top_best_metrics and math.isfinite(score):
            path = Path(state.logdir, "checkpoints", "best.pth")
            say(f"Best checkpoint: {path} ({state.valid_loader}/{state.main_metric} = {score:.4g})")
