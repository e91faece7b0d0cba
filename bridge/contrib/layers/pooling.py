"""Pooling of a whole feature map to 1 x 1. `out_features` gives the channels that result."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from bridge.contrib.layers.lookup import FindsModules


class _GlobalPool(nn.Module):
    _copies = 1

    @classmethod
    def out_features(cls, in_features: int) -> int:
        return cls._copies * in_features


class GlobalAvgPool2d(_GlobalPool):
    """The mean of each channel."""

    def forward(self, x: Tensor) -> Tensor:
        return F.avg_pool2d(x, x.shape[2:])


class GlobalMaxPool2d(_GlobalPool):
    """The maximum of each channel."""

    def forward(self, x: Tensor) -> Tensor:
        return F.max_pool2d(x, x.shape[2:])


class GeM2d(_GlobalPool):
    """The mean of power `p`, or the maximum if that is infinite (Radenović et al., 2018)."""

    def __init__(self, p: float = 3.0, p_trainable: bool = False, eps: float = 1e-7) -> None:
        super().__init__()
        self.p = nn.Parameter(torch.tensor([float(p)])) if p_trainable and p != math.inf else p
        self.eps = eps

    def forward(self, x: Tensor) -> Tensor:
        if not isinstance(self.p, Tensor) and self.p == math.inf:
            return F.max_pool2d(x, x.shape[2:])
        return F.avg_pool2d(x.clamp(min=self.eps) ** self.p, x.shape[2:]) ** (1 / self.p)


class GlobalAttnPool2d(FindsModules, _GlobalPool):
    """The sum of the pixels, each with a learned weight."""

    def __init__(self, in_features: int, activation_fn: Any = "Sigmoid") -> None:
        super().__init__()
        score = nn.Conv2d(in_features, 1, kernel_size=1, bias=False)
        self.attn = nn.Sequential(score, self._factory(activation_fn)())

    def forward(self, x: Tensor) -> Tensor:
        return (x * self.attn(x)).sum((-2, -1), keepdim=True)


class GlobalConcatPool2d(_GlobalPool):
    """The means, then the maxima."""

    _copies = 2

    def __init__(self) -> None:
        super().__init__()
        self.avg = GlobalAvgPool2d()
        self.max = GlobalMaxPool2d()

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.avg(x), self.max(x)], dim=1)


class GlobalAvgAttnPool2d(FindsModules, _GlobalPool):
    """The means, then the weighted sums."""

    _copies = 2

    def __init__(self, in_features: int, activation_fn: Any = "Sigmoid") -> None:
        super().__init__()
        self.avg = GlobalAvgPool2d()
        self.attn = GlobalAttnPool2d(in_features, self._factory(activation_fn))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.avg(x), self.attn(x)], dim=1)


class GlobalMaxAttnPool2d(FindsModules, _GlobalPool):
    """The maxima, then the weighted sums."""

    _copies = 2

    def __init__(self, in_features: int, activation_fn: Any = "Sigmoid") -> None:
        super().__init__()
        self.max = GlobalMaxPool2d()
        self.attn = GlobalAttnPool2d(in_features, self._factory(activation_fn))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.max(x), self.attn(x)], dim=1)


class GlobalConcatAttnPool2d(FindsModules, _GlobalPool):
    """The means, the maxima, then the weighted sums."""

    _copies = 3

    def __init__(self, in_features: int, activation_fn: Any = "Sigmoid") -> None:
        super().__init__()
        self.avg = GlobalAvgPool2d()
        self.max = GlobalMaxPool2d()
        self.attn = GlobalAttnPool2d(in_features, self._factory(activation_fn))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.avg(x), self.max(x), self.attn(x)], dim=1)
