"""The attributes that a 21.x runner has beside those of its family."""

from typing import Any

from bridge.generations.runners.state import RunnerState


class StagedRunnerState(RunnerState):
    trial: Any
    run_key: Any
    stage_key: str
    is_infer_stage: bool
    stage_epoch_len: int
    stage_epoch_step: int
    stage_batch_step: int
    stage_sample_step: int
    global_epoch_step: int
    global_batch_step: int
    global_sample_step: int
    _resumed_from: list[str]

    @property
    def device(self) -> Any:
        return self.engine.device
