"""A Comet experiment, online or offline."""

import os
import pickle
from collections.abc import Mapping
from typing import Any

from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only

from bridge.base.extras import require
from bridge.base.numbers import numeric_items
from bridge.errors import UsageError, suggest
from bridge.runtime.loggers.trackers.artifacts import check_artifact

_COMET_EXPERIMENTS = {"online": "Experiment", "offline": "OfflineExperiment"}


class CometTracker(Logger):
    """A Comet experiment. Lightning's own `CometLogger` records nothing when offline."""

    def __init__(self, mode: str, experiment_id: str | None, tags: Any, **options: Any) -> None:
        super().__init__()
        if mode not in _COMET_EXPERIMENTS:
            raise UsageError(f"`{mode}` is no Comet mode", fix=suggest(mode, _COMET_EXPERIMENTS))
        kind = _COMET_EXPERIMENTS[mode]
        if experiment_id is not None:
            kind, options = f"Existing{kind}", {**options, "previous_experiment": experiment_id}
        if rank_zero_only.rank != 0:  # type: ignore[attr-defined]
            options = {**options, "disabled": True}
        self.experiment = getattr(require("comet_ml", "logging to Comet"), kind)(**options)
        self.experiment.log_other("Created from", "Catalyst")
        if tags is not None:
            self.experiment.add_tags(tags)

    @property
    def name(self) -> str | None:
        return self.experiment.project_name

    @property
    def version(self) -> str:
        return self.experiment.get_key()

    def log_hyperparams(self, params: Any, prefix: str | None = None) -> None:
        self.experiment.log_parameters(params, prefix=prefix)

    def log_metrics(
        self,
        metrics: Mapping[str, Any],
        step: int | None = None,
        prefix: str | None = None,
        epoch: int | None = None,
    ) -> None:
        """The metrics of an epoch come as a mapping for each loader, which Comet flattens."""
        values: dict[str, Any] = numeric_items(metrics)
        for loader, nested in metrics.items():
            if isinstance(nested, Mapping) and (numbers := numeric_items(nested)):
                values[loader] = numbers
        self.experiment.log_metrics(values, prefix=prefix, step=step, epoch=epoch)

    def log_artifact(
        self, tag: str, artifact: Any, path: Any, step: int, about: Mapping[str, Any]
    ) -> None:
        check_artifact(artifact, path)
        metadata = {name: value for name, value in about.items() if value is not None}
        if path is not None:
            self.experiment.log_asset(os.fspath(path), tag, step=step, metadata=metadata)
        else:
            data = pickle.dumps(artifact)
            self.experiment.log_asset_data(data, name=tag, step=step, metadata=metadata)
