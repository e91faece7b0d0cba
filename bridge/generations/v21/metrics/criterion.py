"""The callback that computes a loss."""

from typing import Any

from bridge.generations.v21.callback import ICriterionCallback
from bridge.generations.v21.metrics.base import FunctionalMetricCallback
from bridge.generations.v21.metrics.until_21_03 import LossMetric
from bridge.generations.v21.release import quirks
from bridge.generations.v22.metrics import criterion as later
from bridge.generations.v22.metrics.base import Keys
from bridge.metrics.additive import FunctionalBatchMetric


class CriterionCallback(later.CriterionCallback, FunctionalMetricCallback, ICriterionCallback):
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
        kind = FunctionalBatchMetric if quirks().loss_has_mean_key else LossMetric
        vars(self)["metric"] = kind(self._metric_fn, metric_key, True, prefix, suffix)
        self._metric_update_method = self._metric.update_key_value

    def on_experiment_start(self, runner: Any) -> None:
        pass

    def on_stage_start(self, runner: Any) -> None:
        self._find_criterion(runner)
