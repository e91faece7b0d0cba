"""Saving each epoch of a stage, and keeping the best."""

import glob
import os
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bridge.base.files import write_json
from bridge.base.numbers import numeric_items
from bridge.base.state import keys
from bridge.callbacks import ranking
from bridge.callbacks.savers import score_of_epoch, subfolder_of
from bridge.config.files import save_config
from bridge.errors import UsageError, suggest
from bridge.generations.v21.callback import CallbackOrder, ICheckpointCallback
from bridge.generations.v21.callbacks import loading
from bridge.generations.v21.misc import starts_a_run
from bridge.generations.v22.misc import callbacks_of_kind
from bridge.notices import notify
from bridge.runtime.loggers.console import say
from bridge.runtime.loop.step_limits import step_suffix

_ENDINGS = {"all": ("_full", ""), "full": ("_full",), "model": ("",)}
_TRAINING_STATE = ("criterion", "optimizer", "scheduler")
_POSITION = """
    run_key global_epoch_step global_batch_step global_sample_step
    stage_key stage_epoch_step stage_batch_step stage_sample_step
    loader_key loader_batch_step loader_sample_step
"""
_LAST = ("last", "last_full")


class CheckpointCallback(ranking.BestScore, ICheckpointCallback):
    """Saves every epoch as a numbered file, `last` and perhaps `best`; keeps `save_n_best`."""

    _state_keys = keys("top_best_metrics", earlier_best="_earlier_best", has_scored="_has_scored")
    _follows_validations = True
    _has_scored = False
    _runners_folder: Any = None
    _subfolder = ""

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
        self.is_better = ranking.progress_test(self.minimize, min_delta)
        self.top_best_metrics: list[tuple[Any, ...]] = []

    def __check_arguments(self) -> None:
        if self.logdir is None and not self.use_runner_logdir:
            fix = "give `logdir`, or set `use_runner_logdir`"
            raise UsageError("CheckpointCallback has nowhere to save", fix=fix)
        if self.metric_key is not None and self.loader_key is None:
            fix = "give `loader_key` (in `train`, `valid_loader`)"
            raise UsageError(f"no loader is named to read `{self.metric_key}` from", fix=fix)
        if self.mode not in _ENDINGS:
            raise UsageError(f"`{self.mode}` is not a mode", fix=suggest(self.mode, _ENDINGS))
        for name in (self.load_on_stage_start, self.load_on_stage_end):
            if isinstance(name, str) and name not in loading.NAMED_FILES:
                raise UsageError(
                    f"`{name}` cannot be loaded", fix=suggest(name, loading.NAMED_FILES)
                )
        if self.save_n_best < (0 if self.load_on_stage_end in (None, *_LAST) else 1):
            raise UsageError("`save_n_best` counts from 0, and from 1 with `load_on_stage_end`")

    def on_stage_start(self, runner: Any) -> None:
        stages_ranked = [entry[2] for entry in self.top_best_metrics]
        if starts_a_run(runner) or runner.stage_key in stages_ranked:
            self.best_score = self._earlier_best = None
            self.top_best_metrics, self._has_scored = [], False
        self.__choose_folder(runner)
        folder = self.__folder if self._subfolder and os.path.isdir(self.__folder) else self.logdir
        if loading.resume_is_due(runner) and (
            source := loading.pending_resume(runner) or self.resume
        ):
            self.resume = None
            loading.set_resume(runner, None)
            loading.resume(runner, folder, source)
        elif self.load_on_stage_start is not None:
            loading.load_at_start(runner, folder, self.load_on_stage_start)

    def __choose_folder(self, runner: Any) -> None:
        if self.logdir == self._runners_folder:
            self.logdir = self._runners_folder = self.__given_folder(runner)
        if self.logdir is None and not runner.is_infer_stage:
            raise UsageError("`use_runner_logdir` is set, but the runner has no logdir")
        savers = callbacks_of_kind(runner.callbacks, CheckpointCallback)
        self._subfolder = subfolder_of(self, (it for it in savers if self.__collides(it, runner)))

    def __given_folder(self, runner: Any) -> Any:
        if self.logdir != self._runners_folder:
            return self.logdir
        logdir = getattr(runner, "_logdir", None)
        return logdir and (
            os.path.join(logdir, "checkpoints") if self.use_logdir_postfix else logdir
        )

    def __collides(self, other: "CheckpointCallback", runner: Any) -> bool:
        folders = [it.__given_folder(runner) for it in (self, other)]
        is_shared = None not in folders and len({Path(it).resolve() for it in folders}) == 1
        return is_shared and bool({*_ENDINGS[self.mode]} & {*_ENDINGS[other.mode]})

    @property
    def __folder(self) -> Path:
        return Path(self.logdir, self._subfolder)

    def on_epoch_end(self, runner: Any) -> None:
        if runner.is_infer_stage:
            return
        if not self._has_scored:
            self.__take_up_earlier_best(runner)
        score, is_first = self.__score(runner), self.best_score is None
        is_best = ranking.is_scored(score, self.minimize) and self._record_score(score)
        self._has_scored = True
        if is_best:
            self._earlier_best = None
        if is_best and is_first:
            self.__warn_of_replaced_best(runner)
        if self.save_n_best == 0:
            if is_best and self._use_model_selection:
                self.__write(runner, self._pack_checkpoint(runner), ["best"])
            return
        path = self._save_checkpoint(runner, self._pack_checkpoint(runner), is_best, True)
        position = runner.stage_key, runner.stage_epoch_step
        self.top_best_metrics.append((float(score), path, *position, dict(runner.epoch_metrics)))
        self.__engine = runner.engine
        self._truncate_checkpoints()
        self.__write_metrics(runner)

    def __take_up_earlier_best(self, runner: Any) -> None:
        """After a resume from the run's own files, an epoch must beat the stage's best so far."""
        savers = [self, *callbacks_of_kind(runner.callbacks, CheckpointCallback)]
        folders = {it.__folder.resolve() for it in savers if it.logdir is not None}
        is_resumed = any(Path(it).resolve().parent in folders for it in runner._resumed_from)
        if not (self._use_model_selection and is_resumed and os.path.exists(self.__best_file)):
            return
        best = runner.engine.load_checkpoint(self.__best_file)
        if all(best.get(name) == it for name, it in self.__ranked_by(runner).items()):
            metrics = best["epoch_metrics"]
            self.best_score = metrics[self.loader_key][self.metric_key]
            stem = f"{runner.stage_key}.{best['stage_epoch_step']}"
            self._earlier_best = {**metrics, "_score_": stem}
            notify(f"an epoch must beat {self.__best_file} to replace it; in Catalyst, any did")

    @property
    def __best_file(self) -> str:
        return f"{self.__folder}/best{_ENDINGS[self.mode][-1]}.pth"

    def __ranked_by(self, runner: Any) -> dict[str, Any]:
        names = ("loader_key", "metric_key", "minimize")
        settings = {f"checkpointer_{name}": getattr(self, name) for name in names}
        return {**settings, "stage_key": runner.stage_key}

    def __warn_of_replaced_best(self, runner: Any) -> None:
        if (
            self._use_model_selection
            and not starts_a_run(runner)
            and os.path.exists(self.__best_file)
        ):
            notify(
                "best.pth is the best of the latest stage, as in Catalyst; that of an earlier "
                "stage stays as its numbered file"
            )

    def on_stage_end(self, runner: Any) -> None:
        if runner.is_infer_stage or not self._has_scored:
            return
        if self.save_n_best == 0:
            is_best = not self._use_model_selection
            path = self._save_checkpoint(runner, self._pack_checkpoint(runner), is_best, False)
            self.__write_metrics(runner)
            say(f"Checkpoint: {path}")
            return
        score, path, *_ = self.top_best_metrics[0]
        if self._earlier_best is not None:
            score, path = self.best_score, self.__best_file
        ranked = f"Best checkpoint: {path} ({self.loader_key}/{self.metric_key} = {score:.4g})"
        source = self.load_on_stage_end
        if ranking.is_scored(score, self.minimize):
            say(ranked if self._use_model_selection else f"Last checkpoint: {path}")
        else:
            source = ranking.without_best(source)
        if isinstance(source, Mapping):
            source = {part: name for part, name in source.items() if name not in _LAST}
        if source and source not in _LAST:  # the last is what the runner holds
            loading.load(runner, self.__folder, source)

    def __score(self, runner: Any) -> float:
        if not self._use_model_selection:
            return runner.global_epoch_step
        return score_of_epoch(runner, self.loader_key, self.metric_key, self.minimize)

    def _pack_checkpoint(self, runner: Any) -> dict[str, Any]:
        names = (*loading.COMPONENTS, *_POSITION.split())
        return runner.engine.pack_checkpoint(
            **{name: getattr(runner, name) for name in names} | self.__ranked_by(runner),
            epoch_metrics={name: dict(it) for name, it in runner.epoch_metrics.items()},
        )

    def _save_checkpoint(
        self, runner: Any, checkpoint: dict[str, Any], is_best: bool, is_last: bool
    ) -> str:
        """Returns the numbered file: the one without training state, if that is written."""
        numbered = f"{runner.stage_key}.{runner.stage_epoch_step}{step_suffix()}"
        stems = [numbered, *(name for name, on in (("best", is_best), ("last", is_last)) if on)]
        self.__write(runner, checkpoint, stems)
        return f"{self.__folder}/{numbered}{_ENDINGS[self.mode][-1]}.pth"

    def __write(self, runner: Any, checkpoint: dict[str, Any], stems: list[str]) -> None:
        light = {key: it for key, it in checkpoint.items() if not key.startswith(_TRAINING_STATE)}
        for ending in _ENDINGS[self.mode]:
            paths = [f"{self.__folder}/{stem}{ending}.pth" for stem in stems]
            runner.engine._save_copies(checkpoint if ending else light, paths)

    def _truncate_checkpoints(self) -> None:
        kept = self.top_best_metrics
        for _, path, *_ in ranking.rerank(kept, lambda it: it[0], self.minimize, self.save_n_best):
            if all(entry[1] != path for entry in kept):  # a second run reuses the names
                for file in _files_of_epoch(path):
                    if self.mode != "model" or not file.endswith("_full.pth"):  # another saver's
                        self.__engine._host.remove(file)

    def _prepare_metrics_log(
        self, last_epoch_score: float, last_epoch_metrics: Mapping[str, Any]
    ) -> dict[str, Any]:
        """As in Catalyst, the `_score_` of `best` is the name of its numbered file."""
        kept = {Path(it[1]).stem: {**it[-1], "_score_": it[0]} for it in self.top_best_metrics}
        log: dict[str, Any] = OrderedDict()
        best = next(iter(kept), None)
        if self._earlier_best is not None:
            log["best"] = self._earlier_best
        elif best and ranking.is_scored(kept[best]["_score_"], self.minimize):
            log["best"] = {**kept[best], "_score_": best}
        log["last"] = {**last_epoch_metrics, "_score_": last_epoch_score}
        return log | kept

    def __write_metrics(self, runner: Any) -> None:
        log = self._prepare_metrics_log(float(self.__score(runner)), dict(runner.epoch_metrics))
        path = self.__folder / self.metrics_filename
        if path.suffix in (".yml", ".yaml"):
            save_config(_with_floats(log), path)
        else:
            write_json(path, log)


def _files_of_epoch(path: str) -> list[str]:
    """`train.1.pth`, `train.1_full.pth` and a subclass's like of them, but not `train.10.pth`."""
    stem = str(path).removesuffix(".pth")
    alike = glob.glob(f"{glob.escape(stem)}[!0-9]*")
    return [it for it in alike if not it.startswith(f"{stem}.step")]


def _with_floats(log: Mapping[str, Any]) -> dict[str, Any]:
    nested = {name: _with_floats(it) for name, it in log.items() if isinstance(it, Mapping)}
    return {**log, **numeric_items(log), **nested}
