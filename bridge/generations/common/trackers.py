"""What the experiment trackers of several generations have in common."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bridge.base.state import Stateful, keys
from bridge.errors import UsageError
from bridge.runtime.loggers.trackers.comet import CometTracker
from bridge.runtime.loggers.trackers.mlflow import MlflowTracker
from bridge.runtime.loggers.trackers.wandb import WandbTracker
from bridge.utils.dicts import flatten_dict


class WandbRun:
    """Mixin: the state of a 21.x or 22.x `WandbLogger`."""

    def _start(self, project: str, name: str | None, entity: str | None, **options: Any) -> None:
        self.project, self.name, self.entity = project, name, entity
        named = {"project": project, "name": name, "entity": entity, "allow_val_change": True}
        self._tracker = WandbTracker(**named | options)

    @property
    def run(self) -> Any:
        return self._tracker.run

    @property
    def logger(self) -> Any:
        return self.run


class MlflowRun:
    """Mixin: the state of a 21.x or 22.x `MLflowLogger`."""

    def _start(
        self, experiment: str, run: str | None, tracking_uri: Any, registry_uri: Any, exclude: Any
    ) -> None:
        self.experiment, self.run, self.exclude = experiment, run, exclude
        self.tracking_uri, self.registry_uri = tracking_uri, registry_uri
        self._tracker = MlflowTracker(experiment, run, tracking_uri, registry_uri)

    @property
    def logger(self) -> Any:
        return self._tracker.mlflow


class CometRun:
    """Mixin: the state of a 21.x or 22.x `CometLogger`."""

    def _start(
        self, place: dict[str, Any], experiment_id: Any, mode: str, tags: Any, frequency: int
    ) -> None:
        if frequency < 1:
            raise UsageError(f"`logging_frequency` must be at least 1, not {frequency}")
        self.workspace, self.project_name = place["workspace"], place["project_name"]
        self.experiment_id, self.comet_mode = experiment_id, mode
        self.logging_frequency = frequency
        self._tracker = CometTracker(mode, experiment_id, tags, **place)
        self.experiment = self._tracker.experiment

    @property
    def logger(self) -> Any:
        return self.experiment

    def _skips(self, scope: str | None, batch_step: int) -> bool:
        return scope == "batch" and batch_step % self.logging_frequency != 0


def wants(logger: Any, scope: str | None) -> bool:
    """Whether a logger's flags ask for the metrics of a scope."""
    return logger.log_batch_metrics if scope == "batch" else logger.log_epoch_metrics


class WandbCurves:
    """Mixin: W&B's curves in 19.x and 20.x, `loss/train`, or `loss/train_batch` beside epochs."""

    _drops_underscore = True

    def _choose_curves(self, log_on_batch_end: bool, log_on_epoch_end: bool) -> None:
        self.log_on_batch_end, self.log_on_epoch_end = log_on_batch_end, log_on_epoch_end
        both = log_on_batch_end and log_on_epoch_end
        self.batch_log_suffix, self.epoch_log_suffix = ("_batch", "_epoch") if both else ("", "")

    def _curves(self, metrics: Mapping[str, Any], mode: str, suffix: str) -> dict[str, Any]:
        hidden = "_" if self._drops_underscore else ""
        return {
            f"{key.removeprefix(hidden)}/{mode}{suffix}": value for key, value in metrics.items()
        }


class WandbExperiment(Stateful, WandbCurves):
    """Mixin: a runner that logs to the W&B run which `monitoring_params` describes."""

    _state_keys = keys(batches_seen="_batches_seen", epochs_seen="_epochs_seen")
    state: Any
    experiment: Any
    _tracker: WandbTracker | None = None
    _default_checkpoints: tuple[str, ...] = ()
    _keeps_logs = True

    def _batch_values(self) -> Mapping[str, Any]:
        raise NotImplementedError

    def _epoch_values(self) -> Mapping[str, Mapping[str, Any]]:
        """By loader."""
        raise NotImplementedError

    def run_experiment(self, experiment: Any = None, *args: Any, **kwargs: Any) -> Any:
        """The run stays open afterwards, for the script's own `wandb.log`."""
        experiment, self._tracker = experiment or self.experiment, None
        if experiment.logdir is not None or experiment.monitoring_params:
            self._pre_experiment_hook(experiment=experiment)
        result = super().run_experiment(experiment, *args, **kwargs)  # type: ignore[misc]
        if experiment.logdir is not None:
            self._post_experiment_hook(experiment=experiment)
        return result

    def _pre_experiment_hook(self, experiment: Any) -> None:
        options = dict(experiment.monitoring_params or {})
        flags = options.pop("log_on_batch_end", False), options.pop("log_on_epoch_end", True)
        self._choose_curves(*flags)
        self.checkpoints_glob = options.pop("checkpoints_glob", self._default_checkpoints) or ()
        if experiment.logdir is not None:
            options.setdefault("dir", str(Path(experiment.logdir).absolute()))
        if stages := getattr(experiment, "stages_config", None):
            options["config"] = {**flatten_dict(stages), **options.get("config", {})}
        self._tracker = WandbTracker(**options)
        self._batches_seen = self._epochs_seen = 0

    def _post_experiment_hook(self, experiment: Any) -> None:
        if self._tracker is None:
            return
        logdir = Path(experiment.logdir).absolute()
        found = [
            path for glob in self.checkpoints_glob for path in logdir.glob(f"checkpoints/{glob}")
        ]
        for entry in logdir.iterdir() if self._keeps_logs else ():
            if "wandb" not in entry.name and "checkpoints" not in entry.name:
                found += [entry, *entry.rglob("*")] if entry.is_dir() else [entry]
        self._tracker.save_files(sorted({path for path in found if path.is_file()}), logdir)

    def _log_metrics(self, metrics: Mapping[str, Any], mode: str, suffix: str = "") -> None:
        assert self._tracker is not None
        step = self._batches_seen if self.log_on_batch_end else self._epochs_seen
        self._tracker.log_metrics(self._curves(metrics, mode, suffix), step)

    def _run_event(self, event: str, *args: Any, **kwargs: Any) -> None:
        super()._run_event(event, *args, **kwargs)  # type: ignore[misc]
        if self._tracker is None:
            return
        # Releases spell an event `on_batch_end`, or `batch` with the moment `end`.
        name = "_".join(map(str, (event.removeprefix("on_"), *args, *kwargs.values())))
        if name == "batch_end" and self.log_on_batch_end:
            self._batches_seen += 1
            self._log_metrics(self._batch_values(), self.state.loader_name, self.batch_log_suffix)
        elif name == "epoch_end" and self.log_on_epoch_end:
            self._epochs_seen += 1
            for loader, metrics in self._epoch_values().items():
                self._log_metrics(metrics, loader, self.epoch_log_suffix)
            self._tracker.commit()
