"""Saving each epoch of a stage, and keeping the best."""

import math
import os
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bridge.base.files import write_json
from bridge.base.introspection import is_ours
from bridge.base.numbers import numeric_items
from bridge.base.state import keys
from bridge.callbacks import ranking, store
from bridge.callbacks.console_lines import say_ranking
from bridge.callbacks.store import COMPONENTS, LAST, NAMED, CheckpointStore, Layout
from bridge.callbacks.view import host_of, optional
from bridge.config.files import save_config
from bridge.descriptions import Watch
from bridge.descriptions.decisions import Checkpoints, Load
from bridge.errors import UsageError, suggest
from bridge.generations.runners.callbacks.savers import subfolder_of
from bridge.generations.runners.misc import callbacks_of_kind
from bridge.generations.v21.callback import CallbackOrder, ICheckpointCallback
from bridge.generations.v21.callbacks import loading
from bridge.generations.v21.state import StagedRunnerState
from bridge.generations.v21.view import View
from bridge.notices import notify
from bridge.runtime.loggers.console import say
from bridge.utils.comparison import MetricHandler

_FILES_BY_MODE = {"all": store.TWINS, "full": store.TWINS[:1], "model": store.TWINS[1:]}
# A record is a score, a path, the stage, the epoch and the metrics.
_LAYOUTS = {
    mode: Layout(files, path_at=1, score_at=0, owns_namesakes=True)
    for mode, files in _FILES_BY_MODE.items()
}
_POSITION = """
    run_key global_epoch_step global_batch_step global_sample_step
    stage_key stage_epoch_step stage_batch_step stage_sample_step
    loader_key loader_batch_step loader_sample_step
"""


class CheckpointCallback(ranking.BestScore, ICheckpointCallback):
    """Saves every epoch as a numbered file, `last` and perhaps `best`; keeps `save_n_best`."""

    _state_keys = keys("top_best_metrics", earlier_best="_earlier_best", has_scored="_has_scored")
    _resumed: Load | None = None
    _follows_validations = True
    _has_scored = False
    _runners_folder: Any = None
    _subfolder = ""
    __engine: Any = None

    _earlier_best: dict[str, Any] | None = None
    """The log entry of the `best` file that a resumed stage found, until an epoch beats it."""

    def __init__(
        self,
        logdir: Any = None,
        loader_key: str | None = None,
        metric_key: str | None = None,
        minimize: bool | None = None,
        min_delta: float = 1e-6,
        save_n_best: int = 1,
        load_on_stage_start: Any = None,
        load_on_stage_end: Any = None,
        resume: Any = None,
        metrics_filename: str = "_metrics.json",
        mode: str = "all",
        use_logdir_postfix: bool = False,
        use_runner_logdir: bool = False,
    ) -> None:
        super().__init__(CallbackOrder.External)
        self.logdir, self.mode, self.metrics_filename = logdir, mode, metrics_filename
        self.use_logdir_postfix, self.use_runner_logdir = use_logdir_postfix, use_runner_logdir
        self.loader_key, self.metric_key, self.save_n_best = loader_key, metric_key, save_n_best
        self.load_on_stage_start, self.load_on_stage_end = load_on_stage_start, load_on_stage_end
        self.resume = resume
        self._use_model_selection = metric_key is not None
        self.__check_arguments()
        if metric_key is not None and minimize is None:
            minimize = ranking.is_minimized(metric_key)
        self.minimize = self._use_model_selection and bool(minimize)
        self.is_better: MetricHandler = ranking.progress_test(self.minimize, min_delta)
        self.top_best_metrics: list[tuple[Any, ...]] = []

    def __check_arguments(self) -> None:
        if self.logdir is None and not self.use_runner_logdir:
            fix = "give `logdir`, or set `use_runner_logdir`"
            raise UsageError("CheckpointCallback has nowhere to save", fix=fix)
        if self.metric_key is not None and self.loader_key is None:
            fix = "give `loader_key` (in `train`, `valid_loader`)"
            raise UsageError(f"no loader is named to read `{self.metric_key}` from", fix=fix)
        if self.mode not in _LAYOUTS:
            raise UsageError(f"`{self.mode}` is not a mode", fix=suggest(self.mode, _LAYOUTS))
        for name in (self.load_on_stage_start, self.load_on_stage_end):
            if isinstance(name, str) and name not in NAMED:
                raise UsageError(f"`{name}` cannot be loaded", fix=suggest(name, NAMED))
        if self.save_n_best < (0 if self.load_on_stage_end in (None, *LAST) else 1):
            raise UsageError("`save_n_best` counts from 0, and from 1 with `load_on_stage_end`")

    def describe(self) -> Checkpoints:
        watch = Watch(loader=self.loader_key, metric=self.metric_key, minimize=self.minimize)
        return Checkpoints(
            watch=watch if self._use_model_selection else None,
            keep=self.save_n_best,
            folder=None if self.logdir == self._runners_folder else self.logdir,
            min_delta=self.is_better.min_delta if self._use_model_selection else None,
            saves_training_state=self.mode != "model",
            resume=self._resumed or store.describe_load(self.resume),
            at_start=store.describe_load(self.load_on_stage_start),
            at_end=store.describe_load(store.without_last(self.load_on_stage_end)),
        )

    def on_stage_start(self, runner: StagedRunnerState) -> None:
        run, stages_ranked = View(runner), [entry[2] for entry in self.top_best_metrics]
        if run.starts_a_run or run.stage in stages_ranked:
            self.best_score = self._earlier_best = None
            self.top_best_metrics, self._has_scored = [], False
        self.__choose_folder(runner)
        folder = self.__folder if self._subfolder and os.path.isdir(self.__folder) else self.logdir
        vars(self).pop("_resumed", None)
        if self.resume:
            self._resumed = Load()  # unless it is due, it loads nothing
        if loading.resume_is_due(runner) and (
            source := loading.pending_resume(runner) or self.resume
        ):
            self.resume = None
            self._resumed = store.describe_load(source, False if runner.is_infer_stage else None)
            loading.set_resume(runner, None)
            loading.resume(runner, folder, source)
        elif self.load_on_stage_start is not None:
            loading.load_at_start(runner, folder, self.load_on_stage_start)

    def __choose_folder(self, runner: StagedRunnerState) -> None:
        if self.logdir == self._runners_folder:
            self.logdir = self._runners_folder = self.__given_folder(runner)
        if self.logdir is None and not runner.is_infer_stage:
            raise UsageError("`use_runner_logdir` is set, but the runner has no logdir")
        savers = callbacks_of_kind(View(runner).callbacks, CheckpointCallback)
        rivals = (saver for saver in savers if self.__collides(saver, runner))
        self._subfolder = subfolder_of(self, rivals)

    def __given_folder(self, runner: StagedRunnerState) -> Any:
        if self.logdir != self._runners_folder:
            return self.logdir
        logdir = getattr(runner, "_logdir", None)
        return logdir and (
            os.path.join(logdir, "checkpoints") if self.use_logdir_postfix else logdir
        )

    def __collides(self, other: "CheckpointCallback", runner: StagedRunnerState) -> bool:
        own, others = self.__given_folder(runner), other.__given_folder(runner)
        is_shared = None not in (own, others) and Path(own).resolve() == Path(others).resolve()
        return is_shared and bool({*_FILES_BY_MODE[self.mode]} & {*_FILES_BY_MODE[other.mode]})

    @property
    def __folder(self) -> Path:
        return Path(self.logdir, self._subfolder)

    @property
    def __store(self) -> CheckpointStore:
        return CheckpointStore(self.__folder, _LAYOUTS[self.mode], host_of(self.__engine))

    def on_epoch_end(self, runner: StagedRunnerState) -> None:
        if runner.is_infer_stage:
            return
        if not self._has_scored:
            self.__take_up_earlier_best(runner)
        self._has_scored, self.__engine = True, runner.engine
        if self._use_model_selection and View(runner).is_left_out(self.loader_key):
            if self.save_n_best > 0:
                self.__write(runner, self._pack_checkpoint(runner), "last")
            return
        score, is_first = self.__score(runner), self.best_score is None
        is_best = ranking.is_scored(score, self.minimize) and self._record_score(score)
        if is_best:
            self._earlier_best = None
        if is_best and is_first:
            self.__warn_of_replaced_best(runner)
        if self.save_n_best == 0:
            if is_best and self._use_model_selection:
                self.__write(runner, self._pack_checkpoint(runner), "best")
            return
        path = self._save_checkpoint(runner, self._pack_checkpoint(runner), is_best, True)
        position = runner.stage_key, runner.stage_epoch_step
        self.top_best_metrics.append((float(score), path, *position, dict(runner.epoch_metrics)))
        self._truncate_checkpoints()
        self.__write_metrics(runner)

    def __take_up_earlier_best(self, runner: StagedRunnerState) -> None:
        """After a resume from the run's own files, an epoch must beat the stage's best so far."""
        savers = [self, *callbacks_of_kind(View(runner).callbacks, CheckpointCallback)]
        stores = [saver.__store for saver in savers if saver.logdir is not None]
        sources = optional(runner, "_resumed_from", list, ())
        is_resumed = any(folder.holds(source) for folder in stores for source in sources)
        if not (self._use_model_selection and is_resumed and os.path.exists(self.__best_file)):
            return
        best = runner.engine.load_checkpoint(self.__best_file)
        if all(best.get(name) == value for name, value in self.__ranked_by(runner).items()):
            metrics = best["epoch_metrics"]
            self.best_score = metrics[self.loader_key][self.metric_key]
            stem = f"{runner.stage_key}.{best['stage_epoch_step']}"
            self._earlier_best = {**metrics, "_score_": stem}
            notify(f"an epoch must beat {self.__best_file} to replace it; in Catalyst, any did")

    @property
    def __best_file(self) -> str:
        return self.__store.path("best")

    def __ranked_by(self, runner: StagedRunnerState) -> dict[str, Any]:
        names = ("loader_key", "metric_key", "minimize")
        settings = {f"checkpointer_{name}": getattr(self, name) for name in names}
        return {**settings, "stage_key": runner.stage_key}

    def __warn_of_replaced_best(self, runner: StagedRunnerState) -> None:
        if (
            self._use_model_selection
            and not View(runner).starts_a_run
            and os.path.exists(self.__best_file)
        ):
            notify(
                "best.pth is the best of the latest stage, as in Catalyst; that of an earlier "
                "stage stays as its numbered file"
            )

    def on_stage_end(self, runner: StagedRunnerState) -> None:
        if runner.is_infer_stage or not self._has_scored:
            return
        if self.save_n_best == 0:
            is_best = not self._use_model_selection
            path = self._save_checkpoint(runner, self._pack_checkpoint(runner), is_best, False)
            self.__write_metrics(runner)
            say_ranking([(path, self.__last_score(runner))])
            return
        say_ranking((record[1], record[0]) for record in self.top_best_metrics)
        unranked = ranking.worst_score(self.minimize), None
        score, path, *_ = self.top_best_metrics[0] if self.top_best_metrics else unranked
        if self._earlier_best is not None:
            score, path = self.best_score, self.__best_file
        ranked = f"Best checkpoint: {path} ({self.loader_key}/{self.metric_key} = {score:.4g})"
        source = self.load_on_stage_end
        if ranking.is_scored(score, self.minimize):
            say(ranked if self._use_model_selection else f"Last checkpoint: {path}")
        else:
            source = ranking.without_best(source)
        if source := store.without_last(source):
            loading.load(runner, self.__folder, source)

    def __last_score(self, runner: StagedRunnerState) -> float:
        """NaN where the last epoch has none, since it is only shown."""
        if not self._use_model_selection:
            return runner.global_epoch_step
        metrics: Any = runner.epoch_metrics
        return metrics.get(self.loader_key, {}).get(self.metric_key, math.nan)

    def __score(self, runner: StagedRunnerState) -> float:
        if not self._use_model_selection:
            return runner.global_epoch_step
        return View(runner).score_or_worst(self.metric_key, self.loader_key, self.minimize)

    def _pack_checkpoint(self, runner: StagedRunnerState) -> dict[str, Any]:
        names = (*COMPONENTS, *_POSITION.split())
        return runner.engine.pack_checkpoint(
            **{name: getattr(runner, name) for name in names} | self.__ranked_by(runner),
            epoch_metrics={name: dict(values) for name, values in runner.epoch_metrics.items()},
        )

    def _save_checkpoint(
        self, runner: StagedRunnerState, checkpoint: dict[str, Any], is_best: bool, is_last: bool
    ) -> str:
        """Returns the numbered file: the one without training state, if that is written."""
        name = store.with_step(f"{runner.stage_key}.{runner.stage_epoch_step}", View(runner).host)
        return self.__write(runner, checkpoint, name, *store.copies(is_best, is_last))

    def __write(self, runner: StagedRunnerState, checkpoint: dict[str, Any], *names: str) -> str:
        engine = self.__engine = runner.engine

        def with_own_engine(content: Any, *paths: str) -> None:
            for path in paths:
                engine.save_checkpoint(content, path)

        save = None if is_ours(engine.save_checkpoint) else with_own_engine
        return self.__store.write(checkpoint, *names, save=save)

    def _truncate_checkpoints(self) -> None:
        self.__store.prune(self.top_best_metrics, self.minimize, self.save_n_best)

    def _prepare_metrics_log(
        self, last_epoch_score: float, last_epoch_metrics: Mapping[str, Any]
    ) -> dict[str, Any]:
        """As in Catalyst, the `_score_` of `best` is the name of its numbered file."""
        kept = {
            Path(path).stem: {**metrics, "_score_": score}
            for score, path, *_, metrics in self.top_best_metrics
        }
        log: dict[str, Any] = OrderedDict()
        best = next(iter(kept), None)
        if self._earlier_best is not None:
            log["best"] = self._earlier_best
        elif best and ranking.is_scored(kept[best]["_score_"], self.minimize):
            log["best"] = {**kept[best], "_score_": best}
        log["last"] = {**last_epoch_metrics, "_score_": last_epoch_score}
        return log | kept

    def __write_metrics(self, runner: StagedRunnerState) -> None:
        log = self._prepare_metrics_log(float(self.__score(runner)), dict(runner.epoch_metrics))
        path = self.__folder / self.metrics_filename
        if path.suffix in (".yml", ".yaml"):
            save_config(_with_floats(log), path)
        else:
            write_json(path, log)


def _with_floats(log: Mapping[str, Any]) -> dict[str, Any]:
    nested = {key: _with_floats(value) for key, value in log.items() if isinstance(value, Mapping)}
    return {**log, **numeric_items(log), **nested}
