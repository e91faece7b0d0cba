"""Saving epochs and batches under `checkpoints/`, which a stage's callbacks share."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from bridge.base.ranks import is_main_process
from bridge.base.state import Stateful, keys
from bridge.callbacks.ranking import beats
from bridge.callbacks.store import TWINS, CheckpointStore, Layout
from bridge.descriptions.decisions import BatchCheckpoints, Load
from bridge.generations.experiments.callback import ExperimentCallback
from bridge.generations.experiments.view import State
from bridge.notices import notify
from bridge.runtime.host import DETACHED, Host
from bridge.runtime.loggers.console import say

WHOLE = Layout()
WITH_TWIN = Layout(TWINS)

# A stage has a host of its own, and a 19.x callback has no other way to find its neighbours.
_BY_STAGE: WeakKeyDictionary[Host, WeakSet["Saving"]] = WeakKeyDictionary()


def store_in(logdir: Any, layout: Layout = WHOLE, host: Host = DETACHED) -> CheckpointStore:
    return CheckpointStore(Path(logdir, "checkpoints"), layout, host)


def lies_in_logdir(path: Any, logdir: Any) -> bool:
    """Whether a checkpoint is in the folder that this run saves to."""
    return logdir is not None and store_in(logdir).holds(path)


def by_stem(records: Iterable[tuple[Any, ...]]) -> dict[str, Any]:
    return {Path(record[0]).stem: record[-1] for record in records}


def by_number(records: Iterable[Any]) -> dict[str, Any]:
    return {f"epoch_{index}": record for index, record in enumerate(records)}


class Saving(Stateful, ExperimentCallback):
    """Writes a rescue checkpoint when a run fails. Every rank loads; the host lets rank 0 write."""

    _state_keys = keys("metrics", earlier_best="_earlier_best")
    _host: Host = DETACHED
    _earlier_best: Mapping[str, Any] | None = None
    """The metrics of the `best.pth` that a resumed stage found, until an epoch beats them."""

    metrics: dict[str, Any]

    def _pack_epoch(self, state: Any) -> dict[str, Any]:
        raise NotImplementedError

    def _name_of(self, checkpoint: Mapping[str, Any]) -> str:
        """Calls the release's hook for the name of a checkpoint's file."""
        raise NotImplementedError

    def _write_metrics(self, logdir: Any, metrics: Mapping[str, Any]) -> None:
        """Calls the release's hook that writes the metrics file."""
        raise NotImplementedError

    def _kept_paths(self) -> Iterable[str]:
        return ()

    def _store_in(self, logdir: Any, layout: Layout = WHOLE) -> CheckpointStore:
        return store_in(logdir, layout, self._host)

    def _join_stage(self, state: State) -> None:
        self._earlier_best, self.metrics = None, {}
        if (host := self._run_view(state).host) is not DETACHED:
            _BY_STAGE.setdefault(host, WeakSet()).add(self)

    def _kept_by_others(self) -> list[str]:
        """Callbacks give an epoch's file the same name, so it stays while any of them keeps it."""
        others = (saver for saver in _BY_STAGE.get(self._host, ()) if saver is not self)
        return [path for saver in others for path in saver._kept_paths()]

    def on_exception(self, state: State) -> None:
        self._host = DETACHED
        if state.logdir is None or state.exception is None or not is_main_process():
            return
        try:
            checkpoint = self._pack_epoch(state)
            name = f"{self._name_of(checkpoint)}.exception_{type(state.exception).__name__}"
            say(f"Rescue checkpoint: {self._store_in(state.logdir).write(checkpoint, name)}")
            self.metrics[name] = checkpoint["valid_metrics"]
            self._write_metrics(state.logdir, self.metrics)
        except Exception as failure:  # must not hide the exception that ended the run
            notify(f"no rescue checkpoint could be saved: {failure}")


class EpochSaving(Saving):
    """Keeps a stage's `save_n_best` best epochs. A record is a path, a score and the metrics."""

    _state_keys = keys("top_best_metrics")
    _follows_validations = True

    save_n_best: int
    top_best_metrics: list[tuple[Any, ...]]

    @property
    def _layout(self) -> Layout:
        return WITH_TWIN

    @staticmethod
    def _score_name(state: State) -> str:
        return f"{getattr(state, 'valid_loader', 'valid')}/{state.main_metric}"

    def _join_stage(self, state: State) -> None:
        super()._join_stage(state)
        self._host, self.top_best_metrics = self._run_view(state).host, []

    def _kept_paths(self) -> list[str]:
        return [record[0] for record in self.top_best_metrics]

    def truncate_checkpoints(self, minimize_metric: bool) -> None:
        self._prune(minimize_metric, self.save_n_best)

    def _prune(self, minimize: bool, keep: int) -> None:
        store = self._store_in("", self._layout)  # the records have whole paths
        store.prune(self.top_best_metrics, minimize, keep, self._kept_by_others())

    def _take_up_best(self, state: State, best: Mapping[str, Any], stage_of_best: Any) -> None:
        """After a resume from the run's own files, an epoch must beat the stage's best so far."""
        scores = best.get("valid_metrics") or {}
        if stage_of_best == self._run_view(state).stage and state.main_metric in scores:
            self._earlier_best = scores

    def _beats_earlier_best(self, state: State) -> bool:
        run, name = self._run_view(state), state.main_metric
        for saver in (self, *_BY_STAGE.get(run.host, ())):
            earlier = saver._earlier_best
            if earlier and not beats(run.score(name), earlier[name], state.minimize_metric):
                return False
        self._earlier_best = None
        return True


class BatchSaving(Saving):
    """Saves after every `period` batches of any loader, and keeps the last `save_n_last`."""

    _state_keys = keys("last_checkpoints", iteration_counter="_iteration_counter")
    last_checkpoints: list[Any]

    def _plan_saving(self, save_n_last: int, stage_restart: bool) -> None:
        self.save_n_last, self.stage_restart = save_n_last, stage_restart
        self.last_checkpoints, self._iteration_counter = [], 0

    @property
    def _batches_per_save(self) -> int:
        raise NotImplementedError

    def _save_batch(self, state: Any) -> None:
        raise NotImplementedError

    def _describe_saving(self, at_end: Load | None = None) -> BatchCheckpoints:
        return BatchCheckpoints(
            period=self._batches_per_save,
            keep=self.save_n_last,
            restarts_each_stage=self.stage_restart,
            at_end=at_end,
        )

    def _kept_paths(self) -> list[str]:
        return [path for path, _ in self.last_checkpoints]

    def truncate_checkpoints(self, **kwargs: Any) -> None:
        self._prune(self.save_n_last)

    def _prune(self, keep: int) -> None:
        while len(self.last_checkpoints) > keep:
            oldest, *kept = self._kept_paths()
            del self.last_checkpoints[0]
            self._store_in("").discard(oldest, [*kept, *self._kept_by_others()])

    def _join_stage(self, state: State) -> None:
        super()._join_stage(state)
        self.last_checkpoints = []
        if getattr(state, "logdir", None) is None:
            notify("IterationCheckpointCallback saves nothing without a logdir")
        if self.stage_restart:
            self._iteration_counter = 0

    def on_batch_end(self, state: State) -> None:
        self._iteration_counter += 1
        if self._iteration_counter % self._batches_per_save == 0 and state.logdir is not None:
            self._host = self._run_view(state).host
            self._save_batch(state)
