"""The attributes that a 22.x runner has beside those of its family."""

from bridge.generations.runners.state import Metrics, RunnerState


class ExperimentRunnerState(RunnerState):
    epoch_step: int
    batch_step: int
    sample_step: int
    experiment_metrics: dict[int, Metrics]
    _epochs_run: int

    @property
    def num_epochs(self) -> int:
        return 1
