"""The W&B, MLflow and Comet loggers of 22.x."""

from collections.abc import Mapping
from typing import Any

from bridge.generations.common.trackers import CometRun, MlflowRun, WandbRun, wants
from bridge.generations.v22.loggers import ILogger
from bridge.generations.v22.state import ExperimentRunnerState
from bridge.utils.settings import SETTINGS


def _image_name(tag: str, runner: ExperimentRunnerState, scope: str | None) -> str:
    in_epoch = f"{tag}_epoch-{runner.epoch_step:04d}"
    if scope in ("batch", "loader"):
        return f"{in_epoch}_loader-{runner.loader_key}"
    return in_epoch if scope == "epoch" else tag


class WandbLogger(WandbRun, ILogger):
    """The step is the epoch or, if batches are logged, the number of samples."""

    def __init__(
        self,
        project: str,
        name: str | None = None,
        entity: str | None = None,
        log_batch_metrics: bool = SETTINGS.log_batch_metrics,
        log_epoch_metrics: bool = SETTINGS.log_epoch_metrics,
        **kwargs: Any,
    ) -> None:
        super().__init__(log_batch_metrics, log_epoch_metrics)
        self._start(project, name, entity, **kwargs)

    def _step(self, runner: ExperimentRunnerState) -> int:
        return runner.sample_step if self.log_batch_metrics else runner.epoch_step

    def log_artifact(
        self,
        tag: str,
        runner: ExperimentRunnerState,
        artifact: Any = None,
        path_to_artifact: str | None = None,
        scope: str | None = None,
    ) -> None:
        about = {"loader_key": runner.loader_key, "scope": scope}
        self._tracker.log_artifact(tag, artifact, path_to_artifact, about)

    def log_image(
        self, tag: str, image: Any, runner: ExperimentRunnerState, scope: str | None = None
    ) -> None:
        self._tracker.log_image(_image_name(tag, runner, scope), image, self._step(runner))

    def log_hparams(
        self, hparams: Mapping[str, Any], runner: ExperimentRunnerState | None = None
    ) -> None:
        self._tracker.log_hparams(hparams)

    def log_metrics(
        self, metrics: Mapping[str, Any], scope: str, runner: ExperimentRunnerState
    ) -> None:
        if wants(self, scope):
            self._tracker.log_loader(metrics, scope, runner.loader_key, self._step(runner))

    def close_log(self, scope: str | None = None) -> None:
        self._tracker.finish()


class SampleStepWandbLogger(WandbLogger):
    """The step is always the number of samples."""

    def _step(self, runner: ExperimentRunnerState) -> int:
        return runner.sample_step


class MLflowLogger(MlflowRun, ILogger):
    """Logs `loss/train/batch` by the batch, and `loss/train/epoch` by the epoch."""

    def __init__(
        self,
        experiment: str,
        run: str | None = None,
        tracking_uri: str | None = None,
        registry_uri: str | None = None,
        exclude: list[str] | None = None,
        log_batch_metrics: bool = SETTINGS.log_batch_metrics,
        log_epoch_metrics: bool = SETTINGS.log_epoch_metrics,
    ) -> None:
        super().__init__(log_batch_metrics, log_epoch_metrics)
        self._start(experiment, run, tracking_uri, registry_uri, exclude)

    def log_artifact(
        self,
        tag: str,
        runner: ExperimentRunnerState,
        artifact: Any = None,
        path_to_artifact: str | None = None,
        scope: str | None = None,
    ) -> None:
        self._tracker.log_artifact(tag, artifact, path_to_artifact)

    def log_image(
        self, tag: str, image: Any, runner: ExperimentRunnerState, scope: str | None = None
    ) -> None:
        self._tracker.log_image(_image_name(tag, runner, scope), image)

    def log_hparams(
        self, hparams: Mapping[str, Any], runner: ExperimentRunnerState | None = None
    ) -> None:
        self._tracker.log_params(hparams, self.exclude)

    def log_metrics(
        self, metrics: Mapping[str, Any], scope: str, runner: ExperimentRunnerState
    ) -> None:
        if scope == "batch" and self.log_batch_metrics:
            self._tracker.log_batch(metrics, runner.loader_key, runner.batch_step)
        elif scope == "epoch" and self.log_epoch_metrics:
            self._tracker.log_epoch(metrics, runner.epoch_step)

    def close_log(self) -> None:
        self._tracker.finish()


class CometLogger(CometRun, ILogger):
    """Logs under `<loader>_<scope>`, by the batch; `logging_frequency` thins out the batches."""

    def __init__(
        self,
        workspace: str | None = None,
        project_name: str | None = None,
        experiment_id: str | None = None,
        comet_mode: str = "online",
        tags: list[str] | None = None,
        logging_frequency: int = 1,
        log_batch_metrics: bool = SETTINGS.log_batch_metrics,
        log_epoch_metrics: bool = SETTINGS.log_epoch_metrics,
        **experiment_kwargs: Any,
    ) -> None:
        super().__init__(log_batch_metrics, log_epoch_metrics)
        place = {"workspace": workspace, "project_name": project_name, **experiment_kwargs}
        self._start(place, experiment_id, comet_mode, tags, logging_frequency)

    def log_artifact(
        self,
        tag: str,
        runner: ExperimentRunnerState,
        artifact: Any = None,
        path_to_artifact: str | None = None,
        scope: str | None = None,
    ) -> None:
        about = {"loader_key": runner.loader_key, "scope": scope}
        self._tracker.log_artifact(tag, artifact, path_to_artifact, runner.batch_step, about)

    def log_image(
        self, tag: str, image: Any, runner: ExperimentRunnerState, scope: str | None = None
    ) -> None:
        name = tag if scope is None else f"{scope}_{tag}"
        self.experiment.log_image(image, name=name, step=runner.batch_step)

    def log_hparams(
        self, hparams: Mapping[str, Any], runner: ExperimentRunnerState | None = None
    ) -> None:
        self._tracker.log_hyperparams(hparams)

    def log_metrics(
        self, metrics: Mapping[str, Any], scope: str, runner: ExperimentRunnerState
    ) -> None:
        if wants(self, scope) and not self._skips(scope, runner.batch_step):
            prefix = f"{runner.loader_key}_{scope}"
            self._tracker.log_metrics(metrics, runner.batch_step, prefix, runner.epoch_step)

    def close_log(self) -> None:
        self.experiment.end()
