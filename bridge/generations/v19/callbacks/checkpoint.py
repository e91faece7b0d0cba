"""Saving epochs under `checkpoints/`, and resuming from them."""

import copy
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from bridge.base.files import write_json
from bridge.base.state import keys
from bridge.callbacks.console_lines import say_ranking
from bridge.callbacks.ranking import can_be_best
from bridge.callbacks.state_loading import naming_file
from bridge.callbacks.store import COMPONENTS, Layout, copies, describe_load, with_step
from bridge.descriptions import Watch
from bridge.descriptions.decisions import Checkpoints, Load
from bridge.generations.experiments.callback import take_from_state
from bridge.generations.experiments.callbacks import saving
from bridge.generations.experiments.resuming import restore
from bridge.generations.v19 import components
from bridge.generations.v19.callback import Callback, CallbackOrder
from bridge.generations.v19.release import quirks
from bridge.generations.v19.state import RunnerState
from bridge.generations.v19.view import View
from bridge.runtime.host import DETACHED
from bridge.runtime.loggers.console import say


def _describe_resume(state: RunnerState, path: str) -> Load:
    is_inside, trains = quirks().resumes_inside_stage, not View(state).is_inference
    goes_on = trains and (is_inside or saving.lies_in_logdir(path, state.logdir))
    parts = [*COMPONENTS, *["counters"] * goes_on, *["epoch_number"] * (not is_inside)]
    return Load(sources=dict.fromkeys(parts, path))


def by_epoch(records: Iterable[Any]) -> dict[str, Any]:
    return saving.by_number(records if quirks().lists_every_epoch else ())


class BaseCheckpointCallback(saving.Saving, Callback):
    """Writes the metrics file, and a rescue checkpoint when a run fails."""

    def __init__(self, metric_filename: str = "_metrics.json") -> None:
        super().__init__(CallbackOrder.External)
        self.metric_filename, self.metrics = metric_filename, {}

    def get_metric(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return self.metrics

    def get_checkpoint_suffix(self, checkpoint: Mapping[str, Any]) -> str:
        epoch = checkpoint[quirks().names_checkpoints_by]
        return with_step(f"{checkpoint['stage']}.{epoch}", self._host)

    def truncate_checkpoints(self, *args: Any, **kwargs: Any) -> None: ...
    def process_checkpoint(self, *args: Any, **kwargs: Any) -> None: ...

    def save_metric(self, logdir: str | os.PathLike[str], metrics: Mapping[str, Any]) -> None:
        write_json(Path(logdir, "checkpoints", self.metric_filename), metrics)

    def _name_of(self, checkpoint: Mapping[str, Any]) -> str:
        return self.get_checkpoint_suffix(checkpoint)

    def _write_metrics(self, logdir: Any, metrics: Mapping[str, Any]) -> None:
        self.save_metric(logdir, metrics)

    def _pack(self, state: RunnerState, **entries: Any) -> dict[str, Any]:
        parts = {name: getattr(state, name) for name in COMPONENTS}
        from_one = "_log" if quirks().first_epoch_number else ""
        names = ("epoch", quirks().names_checkpoints_by)
        epochs = {name: getattr(state, name + from_one) for name in names}
        return self._pack_parts(**parts, **entries, stage=state.stage, **epochs)

    def _pack_parts(self, **entries: Any) -> dict[str, Any]:
        return components.pack_checkpoint(**entries)

    def _pack_epoch(self, state: RunnerState) -> dict[str, Any]:
        epoch, valid = state.metrics.epoch_values, state.metrics.valid_values
        return self._pack(
            state,
            epoch_metrics=epoch and dict(epoch),
            valid_metrics=valid and dict(valid),
            checkpoint_data=state.checkpoint_data,
        )


class CheckpointCallback(saving.EpochSaving, BaseCheckpointCallback):
    """Keeps a stage's `save_n_best` best epochs, `best` and `last`, each with a `_full` twin."""

    _state_keys = keys("epochs_metrics")
    _resumed: Load | None = None

    def __init__(
        self,
        save_n_best: int = 1,
        resume: str | None = None,
        resume_dir: str | None = None,
        metric_filename: str = "_metrics.json",
    ) -> None:
        super().__init__(metric_filename)
        self.save_n_best, self.resume, self.resume_dir = save_n_best, resume, resume_dir
        self.top_best_metrics = []
        self.epochs_metrics: list[tuple[str, float, dict[str, Any]]] = []
        self._keys_from_state = ["resume", "resume_dir"]

    @property
    def _layout(self) -> Layout:
        return saving.WITH_TWIN if quirks().has_full_checkpoints else saving.WHOLE

    def describe(self) -> Checkpoints:
        resume = self._resumed or describe_load(self._resume_path(), in_full=True)
        return Checkpoints(watch=Watch(), keep=self.save_n_best, resume=resume)

    @staticmethod
    def load_checkpoint(*, filename: str, state: RunnerState) -> None:
        """Restore what the file holds. Before 20.02.2 the stage then runs all of its epochs."""
        checkpoint = components.load_checkpoint(filename)
        say(f"=> loading checkpoint {filename}")
        with naming_file(filename):
            restore(state, checkpoint, filename)
        counters = ["epoch"]
        if quirks().resumes_inside_stage:
            counters = [] if View(state).is_inference else ["epoch", "stage_epoch", "stage"]
        for name in filter(checkpoint.__contains__, counters):
            setattr(state, name, checkpoint[name])
        shown = ("epoch", "stage_epoch", "stage") if quirks().resumes_inside_stage else ("epoch",)
        position = ", ".join(f"{name} {checkpoint.get(name)}" for name in shown)
        say(f"loaded checkpoint {filename} ({position})")

    def get_metric(self, last_valid_metrics: dict[str, Any]) -> dict[str, Any]:
        kept = self.top_best_metrics
        own = kept[0][-1] if kept and can_be_best(kept[0][1]) else None
        best = {"best": scores} if (scores := self._earlier_best or own) else {}
        last, files = {"last": last_valid_metrics}, saving.by_stem(kept)
        rest = last | files if quirks().lists_every_epoch else files | last
        self.metrics = best | rest | by_epoch(self.epochs_metrics)
        return self.metrics

    def process_checkpoint(
        self,
        logdir: Any,
        checkpoint: dict[str, Any],
        is_best: bool,
        main_metric: str = "loss",
        minimize_metric: bool = True,
    ) -> None:
        store, scores = self._store_in(logdir, self._layout), checkpoint["valid_metrics"]
        path = store.write(checkpoint, self.get_checkpoint_suffix(checkpoint), *copies(is_best))
        record = (path, scores[main_metric], scores)
        self.top_best_metrics.append(record)
        self.epochs_metrics.append(record)
        self.truncate_checkpoints(minimize_metric=minimize_metric)
        self.save_metric(logdir, self.get_metric(scores))

    def _save_epoch(self, **arguments: Any) -> None:
        self.process_checkpoint(**arguments)

    def on_stage_start(self, state: RunnerState) -> None:
        self._join_stage(state)
        self.epochs_metrics, own = [], self.resume
        take_from_state(self, state, self._keys_from_state)
        vars(self).pop("_resumed", None)
        if (path := self._resume_path()) is not None:
            self.load_checkpoint(filename=path, state=state)
            self.__find_earlier_best(state, path)
            self._resumed = _describe_resume(state, path)
            # What this run was told to resume from is nothing to the next that has this callback.
            self.resume = None if quirks().resume_serves_once else own

    def _resume_path(self) -> str | None:
        folder = "" if self.resume_dir is None else f"{self.resume_dir}/"
        return None if self.resume is None else f"{folder}{self.resume}"

    def __find_earlier_best(self, state: RunnerState, source: str) -> None:
        if View(state).is_inference or not saving.lies_in_logdir(source, state.logdir):
            return
        if os.path.isfile(path := self._store_in(state.logdir).path("best")):
            best = components.load_checkpoint(path)
            self._take_up_best(state, best, best.get("stage"))

    def on_epoch_end(self, state: RunnerState) -> None:
        run = View(state)
        if run.is_inference:
            return
        self._host, checkpoint = run.host, self._pack_epoch(state)
        if state.logdir is None:
            if run.has_validated() and state.metrics.is_best:
                state._unsaved_best = copy.deepcopy(checkpoint)
        elif not run.has_validated():
            self._store_in(state.logdir, self._layout).write(checkpoint, "last")
        else:
            self._save_epoch(
                logdir=state.logdir,
                checkpoint=checkpoint,
                is_best=state.metrics.is_best and self._beats_earlier_best(state),
                main_metric=state.main_metric,
                minimize_metric=state.minimize_metric,
            )

    def on_stage_end(self, state: RunnerState) -> None:
        self._host = DETACHED
        if not self.top_best_metrics:
            return
        say_ranking(record[:2] for record in self.top_best_metrics)
        score = (self._earlier_best or {}).get(state.main_metric, self.top_best_metrics[0][1])
        if math.isfinite(score):
            path = self._store_in(state.logdir).path("best")
            say(f"Best checkpoint: {path} ({self._score_name(state)} = {score:.4g})")
