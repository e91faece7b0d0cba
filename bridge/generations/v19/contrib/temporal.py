"""Pooling over time, with the `features_in` and `features_out` of 19.x."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from bridge.contrib.checks import check_choice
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


class PointwiseAttentionPooling(TemporalAttentionPooling):
    """The first `TemporalAttentionPooling`, which weighs each step by itself."""

    def __init__(self, features_in: int, pooling: str | None = None) -> None:
        super().__init__(features_in, pooling)


class AllButLastLamaPooling(nn.Module):
    """The first `LamaPooling`: a pooling leaves out the last step unless its key ends in `_all`."""

    available_poolings: ClassVar[list[str]] = [
        "last",
        *(
            f"{kind}{ending}"
            for kind in ("avg", "max", "softmax", "tanh", "sigmoid")
            for ending in ("_all", "")
        ),
    ]

    def __init__(self, features_in: int, poolings: Sequence[str] | None = None) -> None:
        super().__init__()
        keys = poolings or ("last", "avg", "max", "softmax")
        self.features_in = features_in
        self.features_out = features_in * len(keys)
        self.poolings = nn.ModuleDict()
        for key in keys:
            check_choice("poolings", key, self.available_poolings)
            self.poolings[key] = temporal.get_pooling(key, features_in)

    def forward(self, features: Tensor) -> Tensor:
        pooled = [
            pool(features if key == "last" or key.endswith("_all") else features[:, :-1])
            for key, pool in self.poolings.items()
        ]
        return torch.cat(pooled, dim=1).flatten(1)
