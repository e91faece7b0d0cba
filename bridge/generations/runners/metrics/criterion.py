"""The callback that computes a loss."""

from dataclasses import replace
from typing import Any

from bridge.base.lookup import component
from bridge.descriptions.metrics import Formula, Metric
from bridge.generations.runners.metrics.base import FunctionalMetricCallback, Keys
from bridge.generations.runners.state import RunnerState


class CriterionCallback(FunctionalMetricCallback):
    """Publishes the runner's criterion, or its entry `criterion_key`, with the graph attached."""

    def __init__(
        self,
        input_key: Keys,
        target_key: Keys,
        metric_key: str,
        criterion_key: str | None = None,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        super().__init__(
            input_key, target_key, self._metric_fn, metric_key, prefix=prefix, suffix=suffix
        )
        self.criterion_key = criterion_key
        self.criterion: Any = None

    def _metric_fn(self, *args: Any, **kwargs: Any) -> Any:
        return self.criterion(*args, **kwargs)

    def _find_criterion(self, runner: RunnerState) -> None:
        self.criterion = component(runner, "criterion", self.criterion_key, self)

    def describe(self) -> Metric:
        formula = Formula("criterion", {"criterion_key": self.criterion_key})
        return replace(super().describe(), formula=formula)
