"""Saving epochs, and going back to one."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from bridge.base.files import make_folder, write_json
from bridge.base.lookup import pick
from bridge.base.state import Stateful, keys
from bridge.callbacks.console_lines import say_ranking
from bridge.callbacks.packing import load_weights, pack_checkpoint, unpack_checkpoint
from bridge.callbacks.ranking import NO_BEST_TO_LOAD, beats, is_minimized, is_scored
from bridge.callbacks.state_loading import CheckpointMismatchError, naming_file, require_mapping
from bridge.callbacks.store import COMPONENTS, CheckpointStore, Layout, describe_load, with_step
from bridge.callbacks.view import optional
from bridge.descriptions import Watch
from bridge.descriptions.decisions import Checkpoints, Load
from bridge.errors import UsageError
from bridge.generations.runners.callbacks.savers import subfolder_of
from bridge.generations.runners.misc import callbacks_of_kind
from bridge.generations.v22.callback import ICheckpointCallback
from bridge.generations.v22.checkpoints import load_checkpoint
from bridge.generations.v22.state import ExperimentRunnerState
from bridge.generations.v22.view import View
from bridge.notices import notify
from bridge.runtime.host import DETACHED, Host
from bridge.runtime.loggers.console import say

_COUNTERS = ("epoch_step", "batch_step", "sample_step")


class Checkpoint(NamedTuple):
    obj: Any
    logpath: str
    metric: float


class _NoRunnerError(CheckpointMismatchError, UsageError):
    """A file of weights, given where a whole runner is asked for."""


def _number(runner: ExperimentRunnerState) -> str:
    return with_step(f"{runner.epoch_step:04d}", View(runner).host)


def _epochs_run(runner: ExperimentRunnerState) -> int:
    """By this run, which may have begun where another ended."""
    return optional(runner, "_epochs_run", int, View(runner).epoch)


def restore(
    runner: ExperimentRunnerState, path: str | os.PathLike[str], whole: bool | None = None
) -> None:
    """Load the weights, or the whole runner; by default whatever the file holds."""
    with naming_file(path):
        _restore(runner, require_mapping(load_checkpoint(path)), whole)


def _restore(
    runner: ExperimentRunnerState, checkpoint: Mapping[str, Any], whole: bool | None
) -> None:
    if not (whole or (whole is None and "epoch_step" in checkpoint)):
        load_weights(checkpoint, runner.model)
        return
    if "epoch_step" not in checkpoint:
        fix = 'use `resume_model`, or a file saved with mode="runner"'
        raise _NoRunnerError("this file holds weights alone, not a runner", fix=fix)
    unpack_checkpoint(checkpoint, *(getattr(runner, name) for name in COMPONENTS))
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

    def describe(self) -> Checkpoints:
        whole = describe_load(self._resume_runner, in_full=True) or Load()
        weights = describe_load(self._resume_model, in_full=False) or Load()
        sources = {**whole.sources, **weights.sources}
        watch = Watch(loader=self.loader_key, metric=self.metric_key, minimize=self._minimize)
        return Checkpoints(
            watch=watch if self._is_ranked else None,
            keep=self.topk,
            folder=self.logdir,
            saves_best=self.save_best and self._is_ranked,
            saves_last=self.save_last,
            saves_training_state=self.mode == "runner",
            resume=Load(sources=sources) if sources else None,
            at_end=describe_load("best") if self.load_best_on_end and self._is_ranked else None,
        )

    def on_experiment_start(self, runner: ExperimentRunnerState) -> None:
        self._storage, self._earlier_best = [], None
        savers = callbacks_of_kind(View(runner).callbacks, CheckpointCallback)
        self._subfolder = subfolder_of(self, filter(self.__writes_alike, savers))
        make_folder(self.__folder)
        self._load(runner, resume_model=self._resume_model, resume_runner=self._resume_runner)

    def on_epoch_end(self, runner: ExperimentRunnerState) -> None:
        (self.on_epoch_end_best if self._is_ranked else self.on_epoch_end_last)(runner)

    def on_epoch_end_last(self, runner: ExperimentRunnerState) -> None:
        self._handle_epoch(runner=runner, score=runner.epoch_step)

    def on_epoch_end_best(self, runner: ExperimentRunnerState) -> None:
        run = View(runner)
        if run.is_left_out(self.loader_key):
            self.__save_last(runner)
            return
        score = run.score_or_worst(self.metric_key, self.loader_key, self._minimize)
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

    def on_experiment_end(self, runner: ExperimentRunnerState) -> None:
        if self._storage:
            say_ranking(((kept.logpath, kept.metric) for kept in self._storage), "Top models:")
        best = self.__best(runner)
        if best is None or not is_scored(best[1], self._minimize):
            if self.load_best_on_end and (best is not None or _epochs_run(runner)):
                notify(NO_BEST_TO_LOAD)
            return
        path, score = best
        copy_of_best = f"{self.__prefix('best')}.pth"
        shown = copy_of_best if self.save_best and os.path.exists(copy_of_best) else path
        ranked = f"Best checkpoint: {shown} ({self.loader_key}/{self.metric_key} = {score:.4g})"
        say(ranked if self._is_ranked else f"Last checkpoint: {path}")
        if self.load_best_on_end:
            self._load(runner, resume_logpath=path)

    def __save_last(self, runner: ExperimentRunnerState) -> Any:
        """Returns what this mode saves."""
        saved = runner.model
        if self.mode == "runner":
            saved = {name: getattr(runner, name) for name in (*COMPONENTS, *_COUNTERS)}
        if self.save_last:
            self._save(runner, saved, self.__prefix("last"))
        return saved

    def _handle_epoch(self, runner: ExperimentRunnerState, score: float) -> None:
        saved = self.__save_last(runner)
        path = self._save(runner, saved, self.__prefix(_number(runner)))
        self._storage.append(Checkpoint(saved, path, score))
        self.__store(View(runner).host).prune(self._storage, self._minimize, self.topk)
        self.__write_storage()

    def _save(self, runner: ExperimentRunnerState, obj: Any, logprefix: str) -> str:
        if self.mode == "runner":
            content = pack_checkpoint(**obj)
        elif isinstance(obj, dict):
            content = pack_checkpoint(model=obj)
        else:
            content = runner.engine.unwrap_model(obj).state_dict()
        runner.engine.save(content, f"{logprefix}.pth")
        return f"{logprefix}.pth"

    def _load(
        self,
        runner: ExperimentRunnerState,
        resume_logpath: str | None = None,
        resume_model: str | None = None,
        resume_runner: str | None = None,
    ) -> None:
        for path, whole in (resume_logpath, False), (resume_runner, True), (resume_model, False):
            if path is not None:
                restore(runner, path, whole)

    def __writes_alike(self, other: "CheckpointCallback") -> bool:
        return (
            other.mode == self.mode and Path(other.logdir).resolve() == Path(self.logdir).resolve()
        )

    @property
    def __folder(self) -> str:
        return f"{self.logdir}/{self._subfolder}" if self._subfolder else str(self.logdir)

    def __store(self, host: Host = DETACHED) -> CheckpointStore:
        layout = Layout(prefix=f"{self.mode}.", path_at=1, score_at=2)
        return CheckpointStore(self.__folder, layout, host)

    def __prefix(self, label: str) -> str:
        return self.__store().stem(label)

    def __best(self, runner: ExperimentRunnerState) -> tuple[str, float] | None:
        """The file and score of the best epoch, which may be one from before a resume."""
        earlier, was_idle = self._earlier_best, not _epochs_run(runner)
        if not self._storage and self._is_ranked and (was_idle or self.__continues_a_run(runner)):
            earlier = self.__read_best_score()
        if earlier is not None:
            return f"{self.__prefix('best')}.pth", earlier
        return self._storage[0][1:] if self._storage else None

    def __continues_a_run(self, runner: ExperimentRunnerState) -> bool:
        run = View(runner)
        savers = [self, *callbacks_of_kind(run.callbacks, CheckpointCallback)]
        resume = optional(runner, "_resume", str | Path, None)
        sources = filter(None, [resume, *(saver._resume_model for saver in savers)])
        is_own = any(saver.__store().holds(source) for source in sources for saver in savers)
        return is_own or run.epoch > _epochs_run(runner)

    def __settings(self) -> dict[str, Any]:
        keys = {"loader_key": self.loader_key, "metric_key": self.metric_key}
        return {**keys, "minimize": self._minimize}

    def __write_storage(self) -> None:
        kept = [{"logpath": str(path), "metric": score} for _, path, score in self._storage]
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
