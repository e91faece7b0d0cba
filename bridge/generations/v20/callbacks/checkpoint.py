"""Saving epochs under `checkpoints/`, and loading at the start and the end of a stage."""

import copy
import math
from collections.abc import Mapping
from typing import Any

from bridge.base.state import keys
from bridge.callbacks.ranking import beats, can_be_best, rerank, without_best, worst_score
from bridge.errors import UsageError, suggest
from bridge.generations.v19.callbacks.savers import lies_in_logdir
from bridge.generations.v20 import resuming
from bridge.generations.v20.callbacks.periods import skips_validation
from bridge.generations.v20.callbacks.saving import BaseCheckpointCallback, listing, pack_runner
from bridge.generations.v20.release import quirks
from bridge.notices import notify
from bridge.runtime.host import DETACHED
from bridge.runtime.loggers.console import say
from bridge.runtime.loop.step_limits import step_suffix

_PRESENT = ("last", "last_full")


class CheckpointCallback(BaseCheckpointCallback):
    """Keeps a stage's `save_n_best` best epochs, `best` and `last`, each with a `_full` twin.

    Without a logdir it keeps `best` and `last` in memory, for later loading.
    """

    _state_keys = keys(
        "top_best_metrics metrics_history", saw_only_nan="_saw_only_nan", best_score="_best_score"
    )
    _best_score: float | None = None
    """That of the best epoch that this callback has heard of."""

    _saw_only_nan: bool | None = None
    """Whether no epoch had a score to rank it by. None until the stage has ended one."""

    _follows_validations = True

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
            if isinstance(source, str) and source not in resuming.NAMED:
                raise UsageError(
                    f"`{source}` names no checkpoint", fix=suggest(source, resuming.NAMED)
                )
        if save_n_best < 0 or (save_n_best == 0 and load_on_stage_end not in (None, *_PRESENT)):
            raise UsageError(f"`save_n_best={save_n_best}` leaves no best epoch to keep or load")
        self.save_n_best, self.resume, self.resume_dir = save_n_best, resume, resume_dir
        self.load_on_stage_start, self.load_on_stage_end = load_on_stage_start, load_on_stage_end
        self.top_best_metrics: list[tuple[str, float, Any]] = []
        self.metrics_history: list[tuple[str, float, Any]] = []
        self._keys_from_state = ["resume", "resume_dir"]

    # Saving

    def get_checkpoint_suffix(self, checkpoint: Mapping[str, Any]) -> str:
        return f"{resuming.stage_of(checkpoint)}.{checkpoint['epoch']}{step_suffix()}"

    def process_metrics(self, last_valid_metrics: Any) -> dict[str, Any]:
        self.metrics = {"last": last_valid_metrics}
        if kept := self.top_best_metrics:
            has_best = self._earlier_best or math.isfinite(kept[0][1])
            best = {"best": self._earlier_best or kept[0][-1]} if has_best else {}
            self.metrics = best | self.metrics | listing(kept, self.metrics_history)
        return self.metrics

    def truncate_checkpoints(self, minimize_metric: bool) -> None:
        ranking = self.top_best_metrics
        for path, *_ in rerank(ranking, lambda it: it[1], minimize_metric, self.save_n_best):
            self._discard(path, has_twin=True)

    def _kept_paths(self) -> list[str]:
        return [record[0] for record in self.top_best_metrics]

    def _save_checkpoint(
        self, logdir: Any, suffix: str, checkpoint: Any, is_best: bool, is_last: bool
    ) -> tuple[str, str]:
        full = self._write(logdir, checkpoint, f"{suffix}_full", is_best, is_last, "_full")
        slim = {k: it for k, it in checkpoint.items() if not k.startswith(resuming.TRAINING_PARTS)}
        return full, self._write(logdir, slim, suffix, is_best, is_last)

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

    def on_epoch_end(self, runner: Any) -> None:
        if runner.stage.startswith("infer"):
            return
        is_validated = not skips_validation(runner)
        has_score = is_validated and can_be_best(runner.valid_metrics.get(runner.main_metric, 0))
        self._saw_only_nan = not has_score and self._saw_only_nan is not False
        is_best = is_validated and self.__is_best(runner)
        if self.save_n_best == 0:
            return self.__save_alone(runner, "best") if is_best else None
        if runner.logdir is None:
            return _hold(runner, "last", *["best"] * is_best)
        self._host, checkpoint = runner._host, pack_runner(runner)
        if not is_validated:
            checkpoint["valid_metrics"][runner.main_metric] = worst_score(runner.minimize_metric)
        self.process_checkpoint(
            logdir=runner.logdir,
            checkpoint=checkpoint,
            is_best=is_best,
            main_metric=runner.main_metric,
            minimize_metric=runner.minimize_metric,
        )

    def __is_best(self, runner: Any) -> bool:
        is_best, score = runner.is_best_valid, runner.valid_metrics.get(runner.main_metric)
        is_wrapped = all(it is not self for it in runner.callbacks.values())
        if is_wrapped and score is not None:  # the stage's best may be an epoch that it was off in
            own = self.top_best_metrics[0][1] if self.top_best_metrics else self._best_score
            is_best = is_best or beats(score, own, runner.minimize_metric)
        if is_best:
            self._best_score = score
        return bool(is_best) and self._beats_earlier_best(runner, runner.valid_metrics)

    def __save_alone(self, runner: Any, name: str) -> None:
        """With `save_n_best=0` there are no numbered files, and `last` waits for the end."""
        if runner.logdir is None:
            return _hold(runner, name)
        self._host, checkpoint = runner._host, pack_runner(runner)
        self._save_checkpoint(runner.logdir, name, checkpoint, is_best=False, is_last=False)
        if name == "last":
            self._save_metric(runner.logdir, self.process_metrics(checkpoint["valid_metrics"]))

    # Loading

    @staticmethod
    def _load_runner(runner: Any, mapping: Any, load_full: bool = False) -> None:
        if isinstance(mapping, Mapping):
            resuming.load_parts(runner=runner, load_map=mapping)
        else:
            resuming.load_into(filename=mapping, runner=runner, load_full=load_full)

    def on_stage_start(self, runner: Any) -> None:
        self._join_stage(runner._host)
        self.top_best_metrics, self.metrics_history, self.metrics = [], [], {}
        self._best_score = self._saw_only_nan = None
        if (source := self.__take_resume(runner)) is not None:
            self._load_runner(runner, mapping=source, load_full=True)
            self.__find_earlier_best(runner, source)
        elif isinstance(source := self.load_on_stage_start, str):
            if _is_there(runner, source):
                self._load_runner(runner, mapping=source, load_full="full" in source)
        elif source is not None:
            sources = resuming.parts_by_source(source).items()
            found = {part: it for it, parts in sources if _is_there(runner, it) for part in parts}
            self._load_runner(runner, mapping=found)

    def __take_resume(self, runner: Any) -> Any:
        """The runner's fields beat the callback's own settings. Each serves once."""
        for name in self._keys_from_state:
            if getattr(runner, name, None) is not None:
                setattr(self, name, getattr(runner, name))
        source, automatic = self.resume, f"{getattr(runner, 'autoresume', None)}_full"
        self.resume = runner.resume = runner.autoresume = None
        if source is None:
            return (
                automatic
                if automatic in resuming.NAMED and resuming.exists(runner, automatic)
                else None
            )
        return source if self.resume_dir is None else f"{self.resume_dir}/{source}"

    def __find_earlier_best(self, runner: Any, source: Any) -> None:
        if runner.is_infer_stage or isinstance(source, Mapping) or runner.logdir is None:
            return
        is_own = lies_in_logdir(resuming.path_of(runner.logdir, source), runner.logdir)
        if is_own and resuming.exists(runner, "best"):
            best = resuming.read(runner, "best")
            scores = best.get("valid_metrics") or {}
            if resuming.stage_of(best) == runner.stage and runner.main_metric in scores:
                self._earlier_best = scores

    def on_stage_end(self, runner: Any) -> None:
        if runner.stage.startswith("infer"):
            return
        if self.save_n_best == 0:
            self.__save_alone(runner, "last")
            if self._best_score is not None and not runner.is_best_valid:
                notify("`best` is the best epoch; with `save_n_best=0`, Catalyst made it the last")
        self._host, source = DETACHED, self.load_on_stage_end
        for path, score, _ in self.top_best_metrics:
            say(f"Kept {path} ({runner.valid_loader}/{runner.main_metric} = {score:.4g})")
        if self._saw_only_nan and not self._earlier_best:
            source = without_best(source)
        if isinstance(source, Mapping):
            self._load_runner(runner, {k: it for k, it in source.items() if it not in _PRESENT})
        elif source not in (None, *_PRESENT):
            self._load_runner(runner, mapping=source, load_full=source.endswith("full"))


def _is_there(runner: Any, source: Any) -> bool:
    """A file of the run's own may be still to come, as when stages share their callbacks."""
    if resuming.exists(runner, source):
        return True
    if source not in resuming.NAMED and not lies_in_logdir(source, runner.logdir):
        fix = "correct the path, or remove it"
        raise UsageError(f"`load_on_stage_start` names {source}, which is not there", fix=fix)
    notify(f"there is no checkpoint `{source}` yet, so stage `{runner.stage}` starts without it")
    return False


def _hold(runner: Any, *names: str) -> None:
    runner._unsaved.update(dict.fromkeys(names, copy.deepcopy(pack_runner(runner))))
