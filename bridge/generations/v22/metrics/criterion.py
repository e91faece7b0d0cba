"""The callback that computes a loss."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from bridge.base.lookup import component
from bridge.generations.v22.callback import ICriterionCallback
from bridge.generations.v22.metrics.base import FunctionalMetricCallback, Keys

if TYPE_CHECKING:
    from bridge.generations.v22.core import IRunner


class CriterionCallback(FunctionalMetricCallback, ICriterionCallback):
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

    def on_experiment_start(self, runner: IRunner) -> None:
        self._find_criterion(runner)

    def _find_criterion(self, runner: object) -> None:
        self.criterion = component(runner, "criterion", self.criterion_key, self)
