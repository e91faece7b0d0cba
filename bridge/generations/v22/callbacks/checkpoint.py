"""Saving epochs, and going back to one."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bridge.base.files import make_folder, reporting_write_errors, write_json
from bridge.base.lookup import pick
from bridge.base.state import Stateful, keys
from bridge.callbacks.packing import load_weights, pack_checkpoint, unpack_checkpoint
from bridge.callbacks.ranking import NO_BEST_TO_LOAD, beats, is_minimized, is_scored, rerank
from bridge.callbacks.savers import score_of_epoch, subfolder_of
from bridge.callbacks.state_loading import CheckpointMismatchError, naming_file, require_mapping
from bridge.errors import UsageError
from bridge.generations.v22.callback import ICheckpointCallback
from bridge.generations.v22.checkpoints import load_checkpoint
from bridge.generations.v22.misc import callbacks_of_kind
from bridge.notices import notify
from bridge.runtime.loggers.console import say
from bridge.runtime.loop.step_limits import step_suffix

if TYPE_CHECKING:
    from bridge.generations.v22.core import IRunner

_COMPONENTS = ("model", "criterion", "optimizer", "scheduler")
_COUNTERS = ("epoch_step", "batch_step", "sample_step")


class Checkpoint(NamedTuple):
    obj: Any
    logpath: str
    metric: float


class _NoRunnerError(CheckpointMismatchError, UsageError):
    """A file of weights, given where a whole runner is asked for."""


def _number(runner: IRunner) -> str:
    return f"{runner.epoch_step:04d}{step_suffix()}"


def restore(runner: IRunner, path: str | os.PathLike[str], whole: bool | None = None) -> None:
    """Load the weights, or the whole runner; by default whatever the file holds."""
    with naming_file(path):
        _restore(runner, require_mapping(load_checkpoint(path)), whole)


def _restore(runner: IRunner, checkpoint: Mapping[str, Any], whole: bool | None) -> None:
    if not (whole or (whole is None and "epoch_step" in checkpoint)):
        load_weights(checkpoint, runner.model)
        return
    if "epoch_step" not in checkpoint:
        fix = 'use `resume_model`, or a file saved with mode="runner"'
        raise _NoRunnerError("this file holds weights alone, not a runner", fix=fix)
    unpack_checkpoint(checkpoint, *(getattr(runner, name) for name in _COMPONENTS))
    for name in _COUNTERS:
        setattr(runner, name, pick(checkpoint, name, "checkpoint entry"))
    if getattr(runner.scheduler, "last_epoch", None) == runner.epoch_step - 1:
        notify(
            "the scheduler goes on one epoch behind, as in Catalyst, since it was saved before its "
            "step; a SchedulerCallback that is listed before the CheckpointCallback steps first"
        )


class CheckpointCallback(Stateful, ICheckpointCallback):
    """Saves every epoch and keeps the `topk` best; without a metric, the latest."""

    _state_keys = keys(storage="_storage", earlier_best="_earlier_best")
    _follows_validations = True
    _subfolder = ""

    def __init__(
        self,
        logdir: str,
        loader_key: str | None = None,
        metric_key: str | None = None,
        minimize: bool | None = None,
        topk: int = 1,
        mode: str = "model",
        save_last: bool = True,
        save_best: bool = True,
        resume_model: str | None = None,
        resume_runner: str | None = None,
        load_best_on_end: bool = False,
    ) -> None:
        super().__init__()
        if topk < 1 or mode not in ("model", "runner"):
            raise UsageError("CheckpointCallback takes `topk` from 1, and `mode` model or runner")
        if minimize is not None and metric_key is None:
            raise UsageError("CheckpointCallback has `minimize`, but no metric to rank by")
        if minimize is None and metric_key is not None:
            loader_key, minimize = loader_key or "valid", is_minimized(metric_key)
        self.logdir, self.mode, self.topk = logdir, mode, topk
        self.loader_key, self.metric_key = loader_key, metric_key
        self.save_last, self.save_best = save_last, save_best
        self.load_best_on_end = load_best_on_end
        self._resume_model, self._resume_runner = resume_model, resume_runner
        self._is_ranked, self._minimize = minimize is not None, bool(minimize)
        self._storage: list[Checkpoint] = []
        self._earlier_best: float | None = None
        make_folder(logdir)
        if type(self).on_epoch_end is not CheckpointCallback.on_epoch_end:
            notify(f"Catalyst 22 never called {type(self).__name__}.on_epoch_end, nor does bridge")
            ending = self.on_epoch_end_best if self._is_ranked else self.on_epoch_end_last
            vars(self)["on_epoch_end"] = ending

    def on_experiment_start(self, runner: IRunner) -> None:
        self._storage, self._earlier_best = [], None
        savers = callbacks_of_kind(runner.callbacks, CheckpointCallback)
        self._subfolder = subfolder_of(self, filter(self.__writes_alike, savers))
        make_folder(self.__folder)
        self._load(runner, resume_model=self._resume_model, resume_runner=self._resume_runner)

    def on_epoch_end(self, runner: IRunner) -> None:
        (self.on_epoch_end_best if self._is_ranked else self.on_epoch_end_last)(runner)

    def on_epoch_end_last(self, runner: IRunner) -> None:
        self._handle_epoch(runner=runner, score=runner.epoch_step)

    def on_epoch_end_best(self, runner: IRunner) -> None:
        score = score_of_epoch(runner, self.loader_key, self.metric_key, self._minimize)
        if not self._storage and self.__continues_a_run(runner):
            self._earlier_best = self.__read_best_score()
        if self._earlier_best is not None and beats(score, self._earlier_best, self._minimize):
            self._earlier_best = None
        self._handle_epoch(runner=runner, score=score)
        best = self._storage[0]
        is_best = self._earlier_best is None and is_scored(best.metric, self._minimize)
        if not (self.save_best and is_best):
            return
        if best.logpath == f"{self.__prefix(_number(runner))}.pth":
            self._save(runner, best.obj, self.__prefix("best"))
        else:
            notify(f"{self.__prefix('best')}.pth holds the best epoch; Catalyst 22 wrote the last")

    def on_experiment_end(self, runner: IRunner) -> None:
        best = self.__best(runner)
        if best is None:
            return
        path, score = best
        if not is_scored(score, self._minimize):
            if self.load_best_on_end:
                notify(NO_BEST_TO_LOAD)
            return
        copy_of_best = f"{self.__prefix('best')}.pth"
        shown = copy_of_best if self.save_best and os.path.exists(copy_of_best) else path
        ranked = f"Best checkpoint: {shown} ({self.loader_key}/{self.metric_key} = {score:.4g})"
        say(ranked if self._is_ranked else f"Last checkpoint: {path}")
        if self.load_best_on_end:
            self._load(runner, resume_logpath=path)

    def _handle_epoch(self, runner: IRunner, score: float) -> None:
        whole = {name: getattr(runner, name) for name in (*_COMPONENTS, *_COUNTERS)}
        obj = runner.model if self.mode == "model" else whole
        if self.save_last:
            self._save(runner, obj, self.__prefix("last"))
        path = self._save(runner, obj, self.__prefix(_number(runner)))
        self._storage.append(Checkpoint(obj, path, score))
        for dropped in rerank(self._storage, lambda it: it.metric, self._minimize, self.topk):
            if os.path.isdir(dropped.logpath):  # a subclass may save a folder
                with reporting_write_errors(dropped.logpath):
                    shutil.rmtree(dropped.logpath)
            else:
                runner.engine._host.remove(dropped.logpath)
        self.__write_storage()

    def _save(self, runner: IRunner, obj: Any, logprefix: str) -> str:
        if self.mode == "runner":
            content = pack_checkpoint(**obj)
        else:
            is_dict = isinstance(obj, dict)
            content = pack_checkpoint(model=obj) if is_dict else runner.engine.get_state_dict(obj)
        runner.engine.save(content, f"{logprefix}.pth")
        return f"{logprefix}.pth"

    def _load(
        self,
        runner: IRunner,
        resume_logpath: str | None = None,
        resume_model: str | None = None,
        resume_runner: str | None = None,
    ) -> None:
        for path, whole in (resume_logpath, False), (resume_runner, True), (resume_model, False):
            if path is not None:
                restore(runner, path, whole)

    def __writes_alike(self, other: CheckpointCallback) -> bool:
        return (
            other.mode == self.mode and Path(other.logdir).resolve() == Path(self.logdir).resolve()
        )

    @property
    def __folder(self) -> str:
        return f"{self.logdir}/{self._subfolder}" if self._subfolder else str(self.logdir)

    def __prefix(self, label: str) -> str:
        return f"{self.__folder}/{self.mode}.{label}"

    def __best(self, runner: IRunner) -> tuple[str, float] | None:
        """The file and score of the best epoch, which may be one from before a resume."""
        earlier, was_idle = self._earlier_best, not runner._epochs_run
        if not self._storage and self._is_ranked and (was_idle or self.__continues_a_run(runner)):
            earlier = self.__read_best_score()
        if earlier is not None:
            return f"{self.__prefix('best')}.pth", earlier
        return self._storage[0][1:] if self._storage else None

    def __continues_a_run(self, runner: IRunner) -> bool:
        savers = [self, *callbacks_of_kind(runner.callbacks, CheckpointCallback)]
        sources = [getattr(runner, "_resume", None), *(it._resume_model for it in savers)]
        folders = {Path(it.__folder).resolve() for it in savers}
        is_own = any(Path(it).resolve().parent in folders for it in filter(None, sources))
        return is_own or runner.epoch_step > runner._epochs_run

    def __settings(self) -> dict[str, Any]:
        keys = {"loader_key": self.loader_key, "metric_key": self.metric_key}
        return {**keys, "minimize": self._minimize}

    def __write_storage(self) -> None:
        kept = [{"logpath": str(it.logpath), "metric": it.metric} for it in self._storage]
        record = {"logdir": str(self.logdir), "topk": self.topk, **self.__settings()}
        earlier = {} if self._earlier_best is None else {"earlier_best": self._earlier_best}
        write_json(f"{self.__prefix('storage')}.json", {**record, "storage": kept, **earlier})

    def __read_best_score(self) -> float | None:
        """The score of the `best` file that an earlier run left here, if it ranked alike."""
        try:
            record = json.loads(Path(f"{self.__prefix('storage')}.json").read_bytes())
            score = record.get("earlier_best", record["storage"][0]["metric"])
        except (OSError, ValueError, LookupError):
            return None
        has_file = os.path.exists(f"{self.__prefix('best')}.pth")
        return score if has_file and self.__settings().items() <= record.items() else None
