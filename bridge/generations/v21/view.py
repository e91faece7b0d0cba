"""A 21.x runner, as the shared callbacks see it."""

from collections.abc import Iterable
from typing import Any

from bridge.callbacks.view import optional
from bridge.generations.runners.view import RunnerView
from bridge.generations.v21.state import StagedRunnerState


class View(RunnerView):
    __slots__ = ()
    runner: StagedRunnerState

    @property
    def stage(self) -> str:
        return getattr(self.runner, "stage_key", "train")

    @property
    def stages(self) -> list[str]:
        return [*optional(self.runner, "stages", Iterable, ())] or [self.stage]

    @property
    def starts_a_run(self) -> bool:
        """In the first stage, a callback that served an earlier run forgets that run's scores."""
        return self.stage == self.stages[0]

    @property
    def is_inference(self) -> bool:
        return self.runner.is_infer_stage

    @property
    def epoch(self) -> int:
        return getattr(self.runner, "stage_epoch_step", 1)

    @property
    def global_epoch(self) -> int:
        return self.runner.global_epoch_step

    @property
    def num_epochs(self) -> int:
        return self.runner.stage_epoch_len

    @property
    def batches_done(self) -> int:
        return self.runner.stage_batch_step

    @property
    def device(self) -> Any:
        return self.runner.device
