"""An MLflow run, in which each metric has its own steps."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from lightning.pytorch.loggers import MLFlowLogger
from lightning.pytorch.utilities import rank_zero_only

from bridge.base.extras import require
from bridge.base.numbers import numeric_items
from bridge.notices import notify
from bridge.runtime.loggers.trackers.artifacts import as_file


class WholeParamsMlflowLogger(MLFlowLogger):
    """Logs each parameter in full and alone. Lightning truncates them, and sends all or none."""

    @rank_zero_only
    def log_hyperparams(self, params: Any) -> None:
        refusal = require("mlflow", "logging to MLflow").exceptions.MlflowException
        for name, value in params.items():
            try:
                self.experiment.log_param(self.run_id, name, value)
            except refusal as error:
                notify(f"MLflow does not take the parameter `{name}`: {error}")


class MlflowTracker:
    """MLflow's active run, so that the user's own `mlflow.log_*` calls reach the same one."""

    def __init__(
        self, experiment: str, run: str | None, tracking_uri: str | None, registry_uri: str | None
    ) -> None:
        self.mlflow = require("mlflow", "logging to MLflow")
        self._experiment, self._run_name = experiment, run
        self._tracking_uri, self._registry_uri = tracking_uri, registry_uri
        self._loggers: dict[str, MLFlowLogger] = {}
        self._has_child = False
        self._start()

    @rank_zero_only
    def _start(self) -> None:
        if self._tracking_uri is not None:
            self.mlflow.set_tracking_uri(self._tracking_uri)
        if self._registry_uri is not None:
            self.mlflow.set_registry_uri(self._registry_uri)
        self.mlflow.set_experiment(self._experiment)
        if self.mlflow.active_run() is None:
            self.mlflow.start_run(run_name=self._run_name)
        elif self._run_name is not None:
            self.rename(self._run_name)

    def _open(self) -> MLFlowLogger:
        if self.mlflow.active_run() is None:
            self._start()
        run_id = self.mlflow.active_run().info.run_id
        if run_id not in self._loggers:
            uri = self.mlflow.get_tracking_uri()
            self._loggers[run_id] = WholeParamsMlflowLogger(tracking_uri=uri, run_id=run_id)
        return self._loggers[run_id]

    @rank_zero_only
    def rename(self, name: str) -> None:
        self._open()
        self.mlflow.set_tag("mlflow.runName", name)

    @rank_zero_only
    def log_batch(self, metrics: Mapping[str, Any], loader: Any, step: int) -> None:
        self._log(metrics, f"{loader}/batch", step)

    @rank_zero_only
    def log_epoch(self, metrics_by_loader: Mapping[str, Any], step: int) -> None:
        for loader, metrics in metrics_by_loader.items():
            if isinstance(metrics, Mapping):
                self._log(metrics, f"{loader}/epoch", step)

    def _log(self, metrics: Mapping[str, Any], suffix: str, step: int) -> None:
        numbers = {f"{name}/{suffix}": value for name, value in numeric_items(metrics).items()}
        if numbers:
            self._open().log_metrics(numbers, step)

    @rank_zero_only
    def log_params(self, params: Mapping[str, Any], exclude: Collection[str] | None) -> None:
        self._open().log_hyperparams(dict(_flat_params(params, exclude or ())))

    @rank_zero_only
    def log_image(self, name: str, image: Any) -> None:
        self._open()
        self.mlflow.log_image(image, f"{name}.png")

    @rank_zero_only
    def log_artifact(self, tag: str, artifact: Any, path: Any) -> None:
        self._open()
        with as_file(tag, artifact, path) as file:
            self.mlflow.log_artifact(file)

    @rank_zero_only
    def start_child(self, name: str | None) -> None:
        self.end_child()
        self._open()
        self.mlflow.start_run(run_name=name, nested=True)
        self._has_child = True

    def end_child(self) -> None:
        if self._has_child:
            self._has_child = False
            self.mlflow.end_run()

    @rank_zero_only
    def finish(self) -> None:
        self.end_child()
        self.mlflow.end_run()


def _flat_params(
    params: Mapping[Any, Any], exclude: Collection[str], prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    for key, value in params.items():
        if key in exclude:
            continue
        name = prefix + re.sub(r"\W", "", str(key))
        if isinstance(value, Mapping):
            yield from _flat_params(value, exclude, f"{name}/")
        else:
            yield name, value
