"""The W&B runners of 19.x."""

from collections.abc import Mapping
from typing import Any

from bridge.generations.common.trackers import WandbExperiment
from bridge.generations.v19.runner import Runner
from bridge.generations.v19.supervised import SupervisedRunner


class WandbRunner(WandbExperiment, Runner):
    """Logs to the W&B run that `monitoring_params` describes, and ends by adding the logs to it."""

    def _batch_values(self) -> Mapping[str, Any]:
        return self.state.metrics.batch_values

    def _epoch_values(self) -> Mapping[str, Mapping[str, Any]]:
        return self.state.metrics.epoch_values


class SupervisedWandbRunner(WandbRunner, SupervisedRunner):
    pass


class UploadingWandbRunner(WandbRunner):
    """Also adds the best and the last checkpoint, unless `checkpoints_glob` names others."""

    _default_checkpoints = ("best.pth", "last.pth")


class SupervisedUploadingWandbRunner(UploadingWandbRunner, SupervisedRunner):
    pass


class UnderscoreWandbRunner(UploadingWandbRunner):
    """Leaves the underscore on `_base/lr` and the timers."""

    _drops_underscore = False


class SupervisedUnderscoreWandbRunner(UnderscoreWandbRunner, SupervisedRunner):
    pass
