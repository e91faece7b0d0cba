"""A 22.x runner, as the shared callbacks see it. Its whole run is one stage."""

from typing import Any

from bridge.generations.runners.view import RunnerView
from bridge.generations.v22.state import ExperimentRunnerState


class View(RunnerView):
    __slots__ = ()
    runner: ExperimentRunnerState

    @property
    def stage(self) -> str:
        return "train"

    @property
    def epoch(self) -> int:
        return getattr(self.runner, "epoch_step", 1)

    @property
    def global_epoch(self) -> int:
        return self.epoch

    @property
    def batches_done(self) -> int:
        return self.runner.batch_step

    @property
    def device(self) -> Any:
        return self.runner.engine.device
