"""Saving each epoch of a stage, and keeping the best."""

import glob
import os
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bridge.callbacks.lookup import loader_metric
from bridge.callbacks.ranking import BestScore, can_be_best, progress_test, rerank, without_best
from bridge.config.files import save_config
from bridge.errors import UsageError, suggest
from bridge.faces.v21.callback import CallbackOrder, ICheckpointCallback
from bridge.faces.v21.callbacks import loading
from bridge.faces.v21.release import quirks
from bridge.notices import notify
from bridge.runtime.console import say
from bridge.runtime.rhythm import step_suffix
from bridge.utils.files import write_json
from bridge.utils.numbers import numeric_items

_ENDINGS = {"all": ("_full", ""), "full": ("_full",), "model": ("",)}
_TRAINING_STATE = ("criterion", "optimizer", "scheduler")
_POSITION = """
    run_key global_epoch_step global_batch_step global_sample_step
    stage_key stage_epoch_step stage_batch_step stage_sample_step
    loader_key loader_batch_step loader_sample_step
"""
_LAST = ("last", "last_full")


class CheckpointCallback(BestScore, ICheckpointCallback):
    """Saves every epoch as a numbered file, `last` and perhaps `best`; keeps `save_n_best`."""

    _follows_validations = True
    _has_scored = False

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
        # Two rankings, which Catalyst let disagree: of the numbered files, and for `best`.
        self.minimize = self._use_model_selection and (minimize is None or minimize)
        self.is_better = progress_test(bool(minimize), min_delta)
        self.top_best_metrics: list[tuple[Any, ...]] = []
        self.__check_arguments()
        if self._use_model_selection and minimize is None:
            notify(
                f"without `minimize`, best.pth has the highest `{metric_key}` and the numbered "
                "files the lowest, as in Catalyst; set `minimize` on the CheckpointCallback"
            )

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
        if self.logdir is None:
            self.logdir = self.__folder_of(runner)
        if loading.resume_is_due(runner) and (
            source := loading.pending_resume(runner) or self.resume
        ):
            self.resume = None
            loading.set_resume(runner, None)
            loading.resume(runner, self.logdir, source)
        elif self.load_on_stage_start is not None:
            is_first = runner.stage_key == next(iter(runner.stages))
            if runner.is_infer_stage:
                notify("`load_on_stage_start` does nothing in a stage named infer, as in Catalyst")
            elif is_first and not quirks().first_stage_loads:
                notify("`load_on_stage_start` does nothing in the first stage, as in this release")
            else:
                loading.load(runner, self.logdir, self.load_on_stage_start)

    def __folder_of(self, runner: Any) -> Any:
        logdir = getattr(runner, "_logdir", None)
        if logdir is None and not runner.is_infer_stage:
            raise UsageError("`use_runner_logdir` is set, but the runner has no logdir")
        return logdir and (
            os.path.join(logdir, "checkpoints") if self.use_logdir_postfix else logdir
        )

    def on_epoch_end(self, runner: Any) -> None:
        if runner.is_infer_stage:
            return
        score, is_stage_start = self.__score(runner), self.best_score is None
        is_best, self._has_scored = self._record_score(score), True
        if self.save_n_best == 0:
            return
        self.__warn_of_surprises(runner, is_best, is_stage_start)
        path = self._save_checkpoint(runner, self._pack_checkpoint(runner), is_best, True)
        position = runner.stage_key, runner.stage_epoch_step
        self.top_best_metrics.append((float(score), path, *position, dict(runner.epoch_metrics)))
        self.__engine = runner.engine
        self._truncate_checkpoints()
        self.__write_metrics(runner)

    def __warn_of_surprises(self, runner: Any, is_best: bool, is_stage_start: bool) -> None:
        if not (self._use_model_selection or is_best):
            notify(
                "best.pth stays at the first epoch, as in Catalyst, since `minimize` has no metric "
                "to go by; name one with `valid_loader` and `valid_metric`, or use last.pth"
            )
        follows_epochs = runner.global_epoch_step > runner.stage_epoch_step
        has_best = any(Path(self.logdir).glob("best*.pth"))
        if self._use_model_selection and is_stage_start and follows_epochs and has_best:
            notify("each stage forgets the best score so far and replaces best.pth, as in Catalyst")

    def on_stage_end(self, runner: Any) -> None:
        if runner.is_infer_stage or not self._has_scored:
            return
        if self.save_n_best == 0:
            is_best = can_be_best(self.__score(runner))
            path = self._save_checkpoint(runner, self._pack_checkpoint(runner), is_best, False)
            self.__write_metrics(runner)
            say(f"Checkpoint: {path}")
            return
        score, path, *_ = self.top_best_metrics[0]
        ranked = f"Best checkpoint: {path} ({self.loader_key}/{self.metric_key} = {score:.4g})"
        source = self.load_on_stage_end
        if can_be_best(score):
            say(ranked if self._use_model_selection else f"Last checkpoint: {path}")
        else:
            source = without_best(source)
        if isinstance(source, Mapping):
            source = {part: name for part, name in source.items() if name not in _LAST}
        if source and source not in _LAST:  # the last is what the runner holds
            loading.load(runner, self.logdir, source)

    def __score(self, runner: Any) -> float:
        if not self._use_model_selection:
            return runner.global_epoch_step
        return loader_metric(runner.epoch_metrics, self.loader_key, self.metric_key)

    def _pack_checkpoint(self, runner: Any) -> dict[str, Any]:
        names = (*loading.COMPONENTS, *_POSITION.split())
        settings = ("loader_key", "metric_key", "minimize")
        return runner.engine.pack_checkpoint(
            **{name: getattr(runner, name) for name in names},
            **{f"checkpointer_{name}": getattr(self, name) for name in settings},
            epoch_metrics={name: dict(it) for name, it in runner.epoch_metrics.items()},
        )

    def _save_checkpoint(
        self, runner: Any, checkpoint: dict[str, Any], is_best: bool, is_last: bool
    ) -> str:
        """Returns the numbered file: the one without training state, if that is written."""
        numbered = f"{runner.stage_key}.{runner.stage_epoch_step}{step_suffix()}"
        stems = [numbered, *(name for name, on in (("best", is_best), ("last", is_last)) if on)]
        light = {key: it for key, it in checkpoint.items() if not key.startswith(_TRAINING_STATE)}
        endings = _ENDINGS[self.mode]
        for ending in endings:
            for stem in stems:
                path = f"{Path(self.logdir)}/{stem}{ending}.pth"
                runner.engine.save_checkpoint(checkpoint if ending else light, path)
        return f"{Path(self.logdir)}/{numbered}{endings[-1]}.pth"

    def _truncate_checkpoints(self) -> None:
        kept = self.top_best_metrics
        for _, path, *_ in rerank(kept, lambda it: it[0], self.minimize, self.save_n_best):
            if all(entry[1] != path for entry in kept):  # a second run reuses the names
                for file in _files_of_epoch(path):
                    self.__engine._host.remove(file)

    def _prepare_metrics_log(
        self, last_epoch_score: float, last_epoch_metrics: Mapping[str, Any]
    ) -> dict[str, Any]:
        """As in Catalyst, the `_score_` of `best` is the name of its numbered file."""
        kept = {Path(it[1]).stem: {**it[-1], "_score_": it[0]} for it in self.top_best_metrics}
        log: dict[str, Any] = OrderedDict()
        if (best := next(iter(kept), None)) and can_be_best(kept[best]["_score_"]):
            log["best"] = {**kept[best], "_score_": best}
        log["last"] = {**last_epoch_metrics, "_score_": last_epoch_score}
        return log | kept

    def __write_metrics(self, runner: Any) -> None:
        log = self._prepare_metrics_log(float(self.__score(runner)), dict(runner.epoch_metrics))
        path = Path(self.logdir, self.metrics_filename)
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
