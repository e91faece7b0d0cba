"""The W&B, MLflow and Comet loggers of 21.x."""

from collections.abc import Mapping
from typing import Any

from bridge.generations.common.trackers import CometRun, MlflowRun, WandbRun, wants
from bridge.generations.v21.loggers import ILogger, Position
from bridge.generations.v21.release import quirks
from bridge.utils.settings import SETTINGS


def _image_name(tag: str, scope: str | None, now: Position) -> str:
    return f"{tag}_scope_{scope}_epoch_{now.global_epoch_step}"


def _about(scope: str | None, now: Position) -> dict[str, Any]:
    return {"stage_key": now.stage_key, "loader_key": now.loader_key, "scope": scope}


def _logs_batches(asked: bool | None) -> bool:
    return (quirks().always_logs_batches or SETTINGS.log_batch_metrics) if asked is None else asked


def _ends_run(scope: str | None) -> bool:
    return scope in (None, "experiment")


class WandbLogger(WandbRun, ILogger):
    """The step is the number of samples."""

    def __init__(
        self,
        project: str,
        name: str | None = None,
        entity: str | None = None,
        log_batch_metrics: bool | None = None,
        log_epoch_metrics: bool = SETTINGS.log_epoch_metrics,
        **kwargs: Any,
    ) -> None:
        super().__init__(_logs_batches(log_batch_metrics), log_epoch_metrics)
        self._start(project, name, entity, **kwargs)

    def log_metrics(self, metrics: Any, scope: Any = None, *at: Any, **named: Any) -> None:
        now = Position(*at, **named)
        if wants(self, scope):
            step = now.global_sample_step
            self._tracker.log_loader(metrics, scope, now.loader_key, step)

    def log_image(self, tag: str, image: Any, scope: Any = None, *at: Any, **named: Any) -> None:
        now = Position(*at, **named)
        step = now.global_sample_step
        self._tracker.log_image(_image_name(tag, scope, now), image, step)

    def log_hparams(
        self, hparams: Any, scope: Any = None, run_key: Any = None, stage_key: Any = None
    ) -> None:
        self._tracker.log_hparams(hparams)

    def log_artifact(
        self,
        tag: str,
        artifact: Any = None,
        path_to_artifact: Any = None,
        scope: Any = None,
        *at: Any,
        **named: Any,
    ) -> None:
        now = Position(*at, **named)
        self._tracker.log_artifact(tag, artifact, path_to_artifact, _about(scope, now))

    def close_log(self, scope: str | None = None) -> None:
        if _ends_run(scope):
            self._tracker.finish()


class MLflowLogger(MlflowRun, ILogger):
    """A config with several stages gets a nested run for each."""

    def __init__(
        self,
        experiment: str,
        run: str | None = None,
        tracking_uri: str | None = None,
        registry_uri: str | None = None,
        exclude: list[str] | None = None,
        log_batch_metrics: bool | None = None,
        log_epoch_metrics: bool = SETTINGS.log_epoch_metrics,
    ) -> None:
        super().__init__(_logs_batches(log_batch_metrics), log_epoch_metrics)
        self._start(experiment, run, tracking_uri, registry_uri, exclude)

    def log_metrics(self, metrics: Any, scope: Any = None, *at: Any, **named: Any) -> None:
        now = Position(*at, **named)
        if scope == "batch" and self.log_batch_metrics:
            step = now.global_batch_step
            self._tracker.log_batch(metrics, now.loader_key, step)
        elif scope == "epoch" and self.log_epoch_metrics:
            self._tracker.log_epoch(metrics, now.global_epoch_step)

    def log_image(self, tag: str, image: Any, scope: Any = None, *at: Any, **named: Any) -> None:
        now = Position(*at, **named)
        self._tracker.log_image(_image_name(tag, scope, now), image)

    def log_hparams(
        self, hparams: Any, scope: Any = None, run_key: Any = None, stage_key: Any = None
    ) -> None:
        if scope == "experiment":
            if not self.run:
                self._tracker.rename(run_key)
            return
        shared = dict(hparams)
        stages = shared.pop("stages") if isinstance(shared.get("stages"), Mapping) else {}
        if scope == "stage" and len(stages) > 1:
            self._tracker.start_child(stage_key)
        for params in (stages.get(stage_key) or {}, shared):
            self._tracker.log_params(params, self.exclude)

    def log_artifact(
        self,
        tag: str,
        artifact: Any = None,
        path_to_artifact: Any = None,
        scope: Any = None,
        *at: Any,
        **named: Any,
    ) -> None:
        self._tracker.log_artifact(tag, artifact, path_to_artifact)

    def close_log(self, scope: str | None = None) -> None:
        if _ends_run(scope):
            self._tracker.finish()
        else:
            self._tracker.end_child()


class CometLogger(CometRun, ILogger):
    """Logs under `<stage>/<loader>_<scope>`; `logging_frequency` thins out the batches."""

    def __init__(
        self,
        workspace: str | None = None,
        project_name: str | None = None,
        experiment_id: str | None = None,
        comet_mode: str = "online",
        tags: list[str] | None = None,
        logging_frequency: int = 1,
        log_batch_metrics: bool | None = None,
        log_epoch_metrics: bool = SETTINGS.log_epoch_metrics,
        **experiment_kwargs: Any,
    ) -> None:
        super().__init__(_logs_batches(log_batch_metrics), log_epoch_metrics)
        place = {"workspace": workspace, "project_name": project_name, **experiment_kwargs}
        self._start(place, experiment_id, comet_mode, tags, logging_frequency)

    def log_metrics(self, metrics: Any, scope: Any = None, *at: Any, **named: Any) -> None:
        now = Position(*at, **named)
        step, epoch = now.global_batch_step, now.global_epoch_step
        if wants(self, scope) and not self._skips(scope, step):
            prefix = f"{now.stage_key}/{now.loader_key}_{scope}"
            self._tracker.log_metrics(metrics, step, prefix, epoch)

    def log_image(self, tag: str, image: Any, scope: Any = None, *at: Any, **named: Any) -> None:
        now = Position(*at, **named)
        step = now.global_batch_step
        self.experiment.log_image(image, name=f"{scope}_{tag}", step=step)

    def log_hparams(
        self, hparams: Any, scope: Any = None, run_key: Any = None, stage_key: Any = None
    ) -> None:
        self._tracker.log_hyperparams(hparams, prefix=scope)

    def log_artifact(
        self,
        tag: str = "artifact",
        artifact: Any = None,
        path_to_artifact: Any = None,
        scope: Any = None,
        *at: Any,
        **named: Any,
    ) -> None:
        now = Position(*at, **named)
        step = now.global_batch_step
        self._tracker.log_artifact(tag, artifact, path_to_artifact, step, _about(scope, now))

    def close_log(self, scope: str | None = None) -> None:
        if _ends_run(scope):
            self.experiment.end()
