"""Small layers for use in `nn.Sequential`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Flatten(nn.Module):
    """Flattens each sample to a row. Unlike torch's, it turns a vector into a column."""

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(x.size(0), -1)


class Lambda(nn.Module):
    """A function as a layer."""

    def __init__(self, lambda_fn: Callable[[Any], Any]) -> None:
        super().__init__()
        self.lambda_fn = lambda_fn

    def forward(self, x: Tensor) -> Tensor:
        return self.lambda_fn(x)


class Normalize(nn.Module):
    """`F.normalize`, with its keyword arguments."""

    def __init__(self, **normalize_kwargs: Any) -> None:
        super().__init__()
        self.normalize_kwargs = normalize_kwargs

    def forward(self, x: Tensor) -> Tensor:
        return F.normalize(x, **self.normalize_kwargs)


class GaussianNoise(nn.Module):
    """Adds noise, in evaluation mode too."""

    def __init__(self, stddev: float = 0.1) -> None:
        super().__init__()
        self.stddev = stddev

    def forward(self, x: Tensor) -> Tensor:
        return x + torch.empty_like(x).normal_(0.0, self.stddev)


class ResidualBlock(nn.Module):
    """Adds a block's input to its output."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.block = block

    def forward(self, x: Tensor) -> Tensor:
        return self.block(x) + x


class RMSNorm(nn.Module):
    """Divides by the root mean square. Unlike in torch's, `epsilon` is added after the root."""

    def __init__(self, dimension: int, epsilon: float = 1e-8, is_bias: bool = False) -> None:
        super().__init__()
        self.dimension = dimension
        self.epsilon = epsilon
        self.is_bias = is_bias
        self.scale = nn.Parameter(torch.ones(dimension))
        if is_bias:
            self.bias = nn.Parameter(torch.zeros(dimension))

    def forward(self, x: Tensor) -> Tensor:
        scaled = self.scale * (x / ((x**2).mean(-1, keepdim=True).sqrt() + self.epsilon))
        return scaled + self.bias if self.is_bias else scaled
