"""Pooling over time, with the `features_in` and `features_out` of 19.x."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from bridge.contrib.layers import temporal


class TemporalAttentionPooling(temporal.TemporalAttentionPooling):
    """The sum of the steps, weighted by a convolution."""

    def __init__(
        self, features_in: int, activation: str | None = None, kernel_size: int = 1, **params: Any
    ) -> None:
        super().__init__(features_in, activation, kernel_size, **params)
        self.features_in = features_in

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        return super().forward(features, mask)


class TemporalConcatPooling(temporal.TemporalConcatPooling):
    """All steps side by side."""

    def __init__(self, features_in: int, history_len: int = 1) -> None:
        super().__init__(features_in, history_len)
        self.features_in, self.features_out = self.in_features, self.out_features


class LamaPooling(temporal.LamaPooling):
    """Several poolings side by side."""

    def __init__(
        self, features_in: int, groups: Sequence[str | Mapping[str, Any]] | None = None
    ) -> None:
        super().__init__(features_in, groups)
        self.features_in, self.features_out = self.in_features, self.out_features


def get_pooling(key: str, features_in: int, **params: Any) -> nn.Module:
    """The pooling for a key such as `avg` or `tanh_droplast`."""
    return temporal.get_pooling(key, features_in, **params)
