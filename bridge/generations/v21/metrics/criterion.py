"""The callback that computes a loss."""

from bridge.generations.runners.metrics import criterion
from bridge.generations.runners.metrics.base import Keys
from bridge.generations.runners.state import RunnerState
from bridge.generations.v21.callback import ICriterionCallback
from bridge.generations.v21.metrics.callbacks import FunctionalMetricCallback
from bridge.generations.v21.metrics.first_release import LossMetric
from bridge.generations.v21.release import quirks


class CriterionCallback(criterion.CriterionCallback, FunctionalMetricCallback, ICriterionCallback):
    """Finds its criterion when the stage starts."""

    def __init__(
        self,
        input_key: Keys,
        target_key: Keys,
        metric_key: str,
        criterion_key: str | None = None,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        super().__init__(input_key, target_key, metric_key, criterion_key, prefix, suffix)
        self.metric_key = metric_key
        if not quirks().loss_has_mean_key:
            self.metric = LossMetric(self._metric_fn, metric_key, True, prefix, suffix)
            self._metric_update_method = self.metric.update_key_value

    def on_stage_start(self, runner: RunnerState) -> None:
        self._find_criterion(runner)
