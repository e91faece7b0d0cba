"""The coefficient of determination. torchmetrics' special cases for constant targets and few
samples are not Catalyst's, so it is written out."""

import math
from typing import Any

from torch import Tensor

from bridge.base.state import Stateful, keys
from bridge.descriptions.metrics import Formula, Metric
from bridge.metrics.base import ICallbackLoaderMetric
from bridge.metrics.inputs import widened
from bridge.metrics.pooling import over_all_ranks
from bridge.notices import notify


def _squared_error(outputs: Tensor, targets: Tensor) -> Tensor:
    errors = outputs - targets
    if errors.numel() > max(outputs.numel(), targets.numel()):
        notify(
            "R² compares every prediction with every target, as in Catalyst, because one is a "
            "column and the other a vector; give them the same shape"
        )
    return errors.square().sum()


def r2_squared(outputs: Tensor, targets: Tensor) -> Tensor:
    """R² of all elements, as a vector of one."""
    truth = targets.float()
    spread = (truth - truth.mean()).square().sum()
    return (1 - _squared_error(outputs.float(), truth) / spread).view(1)


class R2Squared(Stateful, ICallbackLoaderMetric):
    """`r2squared` of a loader, from sums that stay on the device."""

    _state_keys = keys("num_examples delta_sum y_sum y_sq_sum")
    _totalled = ("num_examples", "delta_sum", "y_sum", "y_sq_sum")

    def __init__(
        self, compute_on_call: bool = True, prefix: str | None = None, suffix: str | None = None
    ) -> None:
        super().__init__(compute_on_call, prefix, suffix)
        self.metric_name = self._affixed("r2squared")
        R2Squared.reset(self, 0, 0)

    def reset(self, num_batches: int, num_samples: int) -> None:
        self.num_examples = 0
        self.delta_sum: Any = 0
        self.y_sum: Any = 0
        self.y_sq_sum: Any = 0

    def update(self, y_pred: Tensor, y_true: Tensor) -> None:
        truth = widened(y_true)
        if truth.numel() > len(truth):
            notify(
                "with several targets to a sample R² takes their mean over the number of samples, "
                "not of targets, and so is wrong, as in Catalyst; flatten both sides first"
            )
        self.num_examples += len(truth)
        self.delta_sum = self.delta_sum + _squared_error(widened(y_pred), truth)
        self.y_sum = self.y_sum + truth.sum()
        self.y_sq_sum = self.y_sq_sum + truth.square().sum()

    @over_all_ranks
    def compute(self) -> Any:
        if not self.num_examples:
            return math.nan
        spread = self.y_sq_sum - self.y_sum**2 / self.num_examples
        return 1 - self.delta_sum / spread

    def compute_key_value(self) -> dict[str, Any]:
        return {self.metric_name: self.compute()}

    def _describe(self) -> Metric:
        name, formula = self.metric_name, Formula("r2")
        return Metric(name=name, formula=formula, reduction="whole_loader", loader_names=(name,))
