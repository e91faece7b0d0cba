"""Callbacks for regression."""

from bridge.generations.runners.metrics.base import LoaderMetricCallback
from bridge.metrics.regression import R2Squared


class R2SquaredCallback(LoaderMetricCallback):
    """`r2squared` of the loader."""

    def __init__(
        self, input_key: str, target_key: str, prefix: str | None = None, suffix: str | None = None
    ) -> None:
        super().__init__(R2Squared(prefix=prefix, suffix=suffix), input_key, target_key)
