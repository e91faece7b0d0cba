"""The attributes that a 21.x runner has beside those of its family."""

from typing import Any

import torch
from torch import nn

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
        """Before a run has chosen an engine, that of the model."""
        if self.engine is None and isinstance(self.model, nn.Module):
            return next((weight.device for weight in self.model.parameters()), torch.device("cpu"))
        return self.engine.device
