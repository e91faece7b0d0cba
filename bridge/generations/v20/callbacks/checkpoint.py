"""Saving epochs under `checkpoints/`, and loading at the start and the end of a stage."""

import copy
import math
from collections.abc import Mapping
from typing import Any

from bridge.base.state import keys
from bridge.callbacks.console_lines import say_ranking
from bridge.callbacks.ranking import beats, can_be_best, without_best, worst_score
from bridge.callbacks.store import LAST, NAMED, copies, describe_load, with_step, without_last
from bridge.descriptions import Watch
from bridge.descriptions.decisions import Checkpoints, Load
from bridge.errors import UsageError, suggest
from bridge.generations.experiments.callback import take_from_state
from bridge.generations.experiments.callbacks.saving import (
    EpochSaving,
    by_number,
    by_stem,
    lies_in_logdir,
)
from bridge.generations.v20 import resuming
from bridge.generations.v20.callbacks.saving import BaseCheckpointCallback, pack_runner
from bridge.generations.v20.release import quirks
from bridge.generations.v20.state import StageFields
from bridge.generations.v20.view import View
from bridge.notices import notify
from bridge.runtime.host import DETACHED


class CheckpointCallback(EpochSaving, BaseCheckpointCallback):
    """Keeps a stage's `save_n_best` best epochs, `best` and `last`, each with a `_full` twin.

    Without a logdir it keeps `best` and `last` in memory, for later loading.
    """

    _state_keys = keys("metrics_history", saw_only_nan="_saw_only_nan", best_score="_best_score")
    _resumed: Load | None = None
    _best_score: float | None = None
    """That of the best epoch that this callback has heard of."""

    _saw_only_nan: bool | None = None
    """Whether no epoch had a score to rank it by. None until the stage has ended one."""

    def __init__(
        self,
        save_n_best: int = 1,
        resume: Any = None,
        resume_dir: Any = None,
        metrics_filename: str = "_metrics.json",
        load_on_stage_start: Any = None,
        load_on_stage_end: Any = None,
    ) -> None:
        super().__init__(metrics_filename)
        if not quirks().callback_loads_best and load_on_stage_end is None:
            # Until 20.05 there was no `load_on_stage_start`, and the other came fifth.
            load_on_stage_start, load_on_stage_end = None, load_on_stage_start
        for source in (load_on_stage_start, load_on_stage_end):
            if isinstance(source, str) and source not in NAMED:
                raise UsageError(f"`{source}` names no checkpoint", fix=suggest(source, NAMED))
        if save_n_best < 0 or (save_n_best == 0 and load_on_stage_end not in (None, *LAST)):
            raise UsageError(f"`save_n_best={save_n_best}` leaves no best epoch to keep or load")
        self.save_n_best, self.resume, self.resume_dir = save_n_best, resume, resume_dir
        self.load_on_stage_start, self.load_on_stage_end = load_on_stage_start, load_on_stage_end
        self.top_best_metrics = []
        self.metrics_history: list[tuple[str, float, Any]] = []
        self._keys_from_state = ["resume", "resume_dir"]

    def describe(self) -> Checkpoints:
        return Checkpoints(
            watch=Watch(),
            keep=self.save_n_best,
            resume=self._resumed or describe_load(self.__in_resume_dir(self.resume), in_full=True),
            at_start=describe_load(self.load_on_stage_start),
            at_end=describe_load(without_last(self.load_on_stage_end)),
        )

    # Saving

    def get_checkpoint_suffix(self, checkpoint: Mapping[str, Any]) -> str:
        return with_step(f"{resuming.stage_of(checkpoint)}.{checkpoint['epoch']}", self._host)

    def process_metrics(self, last_valid_metrics: Any) -> dict[str, Any]:
        self.metrics = {"last": last_valid_metrics}
        if kept := self.top_best_metrics:
            has_best = self._earlier_best or math.isfinite(kept[0][1])
            best = {"best": self._earlier_best or kept[0][-1]} if has_best else {}
            self.metrics = best | self.metrics | by_stem(kept) | by_number(self.metrics_history)
        return self.metrics

    def _save_checkpoint(
        self, logdir: Any, suffix: str, checkpoint: Any, is_best: bool, is_last: bool
    ) -> tuple[str, str]:
        store = self._store_in(logdir, self._layout)
        path = store.write(checkpoint, suffix, *copies(is_best, is_last))
        return store.path(f"{suffix}_full"), path

    def process_checkpoint(
        self,
        logdir: Any,
        checkpoint: dict[str, Any],
        is_best: bool,
        main_metric: str = "loss",
        minimize_metric: bool = True,
    ) -> None:
        stem, scores = self._get_checkpoint_suffix(checkpoint), checkpoint["valid_metrics"]
        _, path = self._save_checkpoint(
            logdir=logdir, suffix=stem, checkpoint=checkpoint, is_best=is_best, is_last=True
        )
        for records in (self.top_best_metrics, self.metrics_history):
            records.append((path, scores[main_metric], scores))
        self.truncate_checkpoints(minimize_metric=minimize_metric)
        self._save_metric(logdir, self.process_metrics(scores))

    def on_epoch_end(self, runner: StageFields) -> None:
        run = View(runner)
        if run.is_inference:
            return
        is_validated = run.has_validated()
        has_score = is_validated and can_be_best(runner.valid_metrics.get(runner.main_metric, 0))
        self._saw_only_nan = not has_score and self._saw_only_nan is not False
        is_best = is_validated and self.__is_best(runner)
        if self.save_n_best == 0:
            return self.__save_alone(runner, "best") if is_best else None
        if runner.logdir is None:
            return _hold(runner, "last", *["best"] * is_best)
        self._host, checkpoint = run.host, pack_runner(runner)
        if run.is_left_out():
            self._save_checkpoint(runner.logdir, "last", checkpoint, is_best=False, is_last=False)
            return
        if not is_validated:
            checkpoint["valid_metrics"][runner.main_metric] = worst_score(runner.minimize_metric)
        self.process_checkpoint(
            logdir=runner.logdir,
            checkpoint=checkpoint,
            is_best=is_best,
            main_metric=runner.main_metric,
            minimize_metric=runner.minimize_metric,
        )

    def __is_best(self, runner: StageFields) -> bool:
        is_best, score = runner.is_best_valid, runner.valid_metrics.get(runner.main_metric)
        listed = View(runner).callbacks.values()
        is_wrapped = listed and all(callback is not self for callback in listed)
        if is_wrapped and score is not None:  # the stage's best may be an epoch that it was off in
            own = self.top_best_metrics[0][1] if self.top_best_metrics else self._best_score
            is_best = is_best or beats(score, own, runner.minimize_metric)
        if is_best:
            self._best_score = score
        return bool(is_best) and self._beats_earlier_best(runner)

    def __save_alone(self, runner: StageFields, name: str) -> None:
        """With `save_n_best=0` there are no numbered files, and `last` waits for the end."""
        if runner.logdir is None:
            return _hold(runner, name)
        self._host, checkpoint = View(runner).host, pack_runner(runner)
        self._save_checkpoint(runner.logdir, name, checkpoint, is_best=False, is_last=False)
        if name == "last":
            self._save_metric(runner.logdir, self.process_metrics(checkpoint["valid_metrics"]))

    # Loading

    @staticmethod
    def _load_runner(runner: StageFields, mapping: Any, load_full: bool = False) -> None:
        if isinstance(mapping, Mapping):
            resuming.load_parts(runner=runner, load_map=mapping)
        else:
            resuming.load_into(filename=mapping, runner=runner, load_full=load_full)

    def on_stage_start(self, runner: StageFields) -> None:
        self._join_stage(runner)
        self.metrics_history = []
        self._best_score = self._saw_only_nan = None
        vars(self).pop("_resumed", None)
        if (source := self.__take_resume(runner)) is not None:
            self._resumed = describe_load(source, in_full=not View(runner).is_inference)
            self._load_runner(runner, mapping=source, load_full=True)
            self.__find_earlier_best(runner, source)
        elif isinstance(source := self.load_on_stage_start, str):
            if _is_there(runner, source):
                self._load_runner(runner, mapping=source, load_full="full" in source)
        elif source is not None:
            files = resuming.parts_by_source(source)
            found = {
                part: file for file in files if _is_there(runner, file) for part in files[file]
            }
            self._load_runner(runner, mapping=found)

    def __take_resume(self, runner: StageFields) -> Any:
        """The runner's fields beat the callback's own settings. Each serves once."""
        take_from_state(self, runner, self._keys_from_state)
        source, automatic = self.resume, f"{getattr(runner, 'autoresume', None)}_full"
        self.resume = runner.resume = runner.autoresume = None
        if source is None and automatic in NAMED and resuming.exists(runner, automatic):
            return automatic
        return self.__in_resume_dir(source)

    def __in_resume_dir(self, source: Any) -> Any:
        is_whole = source is None or self.resume_dir is None
        return source if is_whole else f"{self.resume_dir}/{source}"

    def __find_earlier_best(self, runner: StageFields, source: Any) -> None:
        if View(runner).is_inference or isinstance(source, Mapping):
            return
        is_own = lies_in_logdir(resuming.path_of(runner.logdir, source), runner.logdir)
        if is_own and resuming.exists(runner, "best"):
            best = resuming.read(runner, "best")
            self._take_up_best(runner, best, resuming.stage_of(best))

    def on_stage_end(self, runner: StageFields) -> None:
        is_inference = View(runner).is_inference
        if self.save_n_best == 0 and not is_inference:
            self.__save_alone(runner, "last")
            if self._best_score is not None and not runner.is_best_valid:
                notify("`best` is the best epoch; with `save_n_best=0`, Catalyst made it the last")
        self._host, source = DETACHED, without_last(self.load_on_stage_end)
        if is_inference:
            return
        if kept := self.__kept_scores(runner):
            say_ranking(kept)
        if self._saw_only_nan and not self._earlier_best:
            source = without_best(source)
        if isinstance(source, Mapping):
            self._load_runner(runner, source)
        elif source is not None:
            if not quirks().callback_loads_best:
                resuming.say_going_back(runner, source)
            self._load_runner(runner, mapping=source, load_full=source.endswith("full"))

    def __kept_scores(self, runner: StageFields) -> list[tuple[str, float]]:
        if self.save_n_best > 0 or runner.logdir is None:
            return [record[:2] for record in self.top_best_metrics]
        score = runner.valid_metrics.get(runner.main_metric, math.nan)
        return [(resuming.path_of(runner.logdir, "last"), score)]


def _is_there(runner: StageFields, source: Any) -> bool:
    """A file of the run's own may be still to come, as when stages share their callbacks."""
    if resuming.exists(runner, source):
        return True
    if source not in NAMED and not lies_in_logdir(source, runner.logdir):
        fix = "correct the path, or remove it"
        raise UsageError(f"`load_on_stage_start` names {source}, which is not there", fix=fix)
    stage = View(runner).stage
    notify(f"there is no checkpoint `{source}` yet, so stage `{stage}` starts without it")
    return False


def _hold(runner: StageFields, *names: str) -> None:
    View(runner).unsaved.update(dict.fromkeys(names, copy.deepcopy(pack_runner(runner))))
