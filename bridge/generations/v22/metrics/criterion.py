"""The callback that computes a loss."""

from bridge.generations.runners.metrics import criterion
from bridge.generations.runners.state import RunnerState
from bridge.generations.v22.callback import ICriterionCallback
from bridge.generations.v22.metrics.callbacks import FunctionalMetricCallback


class CriterionCallback(criterion.CriterionCallback, FunctionalMetricCallback, ICriterionCallback):
    """Finds its criterion when the experiment starts."""

    def on_experiment_start(self, runner: RunnerState) -> None:
        self._find_criterion(runner)
