"""The callback that computes a loss."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from bridge.errors import UsageError, suggest
from bridge.faces.v22.callback import ICriterionCallback
from bridge.faces.v22.metrics.base import FunctionalMetricCallback, Keys
from bridge.metrics.lookup import pick

if TYPE_CHECKING:
    from bridge.faces.v22.core import IRunner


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
        if isinstance(self.criterion, dict):
            problem = "the runner has several criteria, so CriterionCallback needs `criterion_key`"
            raise UsageError(problem, fix=suggest("", self.criterion))
        return self.criterion(*args, **kwargs)

    def on_experiment_start(self, runner: IRunner) -> None:
        found: Any = runner.criterion
        if found is not None and self.criterion_key is not None:
            if not hasattr(found, "__getitem__"):
                problem = f"`criterion_key` is `{self.criterion_key}`, but there is one criterion"
                raise UsageError(problem, fix="pass a dict of criteria, or leave the key out")
            found = pick(found, self.criterion_key, self)
        if found is None:
            raise UsageError("CriterionCallback needs a criterion", fix="pass `criterion=`")
        self.criterion = found
