"""The W&B callback of 20.x, and the W&B runners that it replaced."""

from collections.abc import Mapping
from typing import Any

from bridge.descriptions.decisions import Observer
from bridge.errors import UsageError
from bridge.generations.common.trackers import WandbCurves, WandbExperiment
from bridge.generations.v20.callback import Callback, CallbackNode, CallbackOrder, CallbackScope
from bridge.generations.v20.runner import Runner
from bridge.generations.v20.state import StageFields
from bridge.generations.v20.supervised import SupervisedRunner
from bridge.runtime.loggers.trackers.wandb import WandbTracker


def _of_loader(epoch_metrics: Mapping[str, Any], loader: str) -> dict[str, Any]:
    start = f"{loader}_"
    return {
        key.removeprefix(start): value
        for key, value in epoch_metrics.items()
        if key.startswith(start)
    }


def _of_no_loader(epoch_metrics: Mapping[str, Any], loaders: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value for name, value in epoch_metrics.items() if not name.startswith(tuple(loaders))
    }


class WandbLogger(WandbCurves, Callback):
    """A W&B run for each stage. The step is the epoch or, if batches are logged, the samples."""

    def __init__(
        self,
        metric_names: list[str] | None = None,
        log_on_batch_end: bool = False,
        log_on_epoch_end: bool = True,
        log: str | None = None,
        **logging_params: Any,
    ) -> None:
        super().__init__(CallbackOrder.Logging, CallbackNode.Master, CallbackScope.Experiment)
        if not (log_on_batch_end or log_on_epoch_end):
            fix = "turn on `log_on_batch_end` or `log_on_epoch_end`"
            raise UsageError("WandbLogger would log nothing", fix=fix)
        self._choose_curves(log_on_batch_end, log_on_epoch_end)
        self.metrics_to_log, self.log, self.logging_params = metric_names, log, logging_params

    def _log_metrics(
        self,
        metrics: Mapping[str, Any],
        step: int,
        mode: str,
        suffix: str = "",
        commit: bool = False,
    ) -> None:
        wanted = metrics if self.metrics_to_log is None else self.metrics_to_log
        chosen = {name: value for name, value in metrics.items() if name in wanted}
        self._tracker.log_metrics(self._curves(chosen, mode, suffix), step)
        if commit:
            self._tracker.commit()

    def __step(self, runner: StageFields) -> int:
        return runner.global_sample_step if self.log_on_batch_end else runner.global_epoch

    def describe(self) -> Observer:
        return Observer(role="logging")

    def on_stage_start(self, runner: StageFields) -> None:
        folder = {} if runner.logdir is None else {"dir": str(runner.logdir)}
        self._tracker = WandbTracker(**{"reinit": "finish_previous"} | folder | self.logging_params)
        if self.log is not None:
            models = runner.model.values() if isinstance(runner.model, dict) else [runner.model]
            self._tracker.run.watch(list(models), log=self.log)

    def on_batch_end(self, runner: StageFields) -> None:
        if self.log_on_batch_end:
            place = self.__step(runner), runner.loader_name, self.batch_log_suffix
            self._log_metrics(runner.batch_metrics, *place)

    def on_loader_end(self, runner: StageFields) -> None:
        if self.log_on_epoch_end:
            place = self.__step(runner), runner.loader_name, self.epoch_log_suffix
            self._log_metrics(runner.loader_metrics, *place)

    def on_epoch_end(self, runner: StageFields) -> None:
        if self.log_on_epoch_end:
            metrics = _of_no_loader(runner.epoch_metrics, runner.loaders)
            self._log_metrics(metrics, self.__step(runner), "_base", self.epoch_log_suffix, True)

    def on_stage_end(self, runner: StageFields) -> None:
        self._tracker.finish()


class WandbRunner(WandbExperiment, Runner):
    """Logs to the W&B run that `monitoring_params` describes."""

    _keeps_logs = False

    def _batch_values(self) -> Mapping[str, Any]:
        return self.state.batch_metrics

    def _epoch_values(self) -> Mapping[str, Mapping[str, Any]]:
        metrics, loaders = self.state.epoch_metrics, self.state.loaders
        by_loader = {loader: _of_loader(metrics, loader) for loader in loaders}
        return {"_base": _of_no_loader(metrics, loaders), **by_loader}


class SupervisedWandbRunner(WandbRunner, SupervisedRunner):
    pass
