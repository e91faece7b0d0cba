"""Linear layers with noisy or factorised weights."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class FactorizedLinear(nn.Module):
    """A linear layer's weight as `u @ vh`, keeping `dim_ratio` of its singular values."""

    def __init__(self, nn_linear: nn.Linear, dim_ratio: float = 1.0) -> None:
        super().__init__()
        left, values, right = torch.linalg.svd(nn_linear.weight.detach(), full_matrices=False)
        roots = values[: int(len(values) * dim_ratio)].sqrt()
        self.bias = None if nn_linear.bias is None else nn.Parameter(nn_linear.bias.detach())
        self.u = nn.Parameter((left[:, : len(roots)] * roots).contiguous())
        self.vh = nn.Parameter((roots.unsqueeze(1) * right[: len(roots)]).contiguous())
        self.dim_ratio = dim_ratio
        # Catalyst has these two swapped, and users' code may rely on that.
        self.in_features, self.out_features = nn_linear.weight.shape

    def extra_repr(self) -> str:
        return f"{self.vh.size(1)} -> {self.u.size(0)}, dim_ratio={self.dim_ratio}"

    def forward(self, x: Tensor) -> Tensor:
        product = x @ (self.u @ self.vh).T
        return product if self.bias is None else product + self.bias


class NoisyLinear(nn.Linear):
    """Fresh noise of learned size on each weight at every call (Fortunato et al., 2018)."""

    epsilon_weight: Tensor
    epsilon_bias: Tensor

    def __init__(
        self, in_features: int, out_features: int, sigma_init: float = 0.017, bias: bool = True
    ) -> None:
        super().__init__(in_features, out_features, bias)
        self.sigma_weight = nn.Parameter(torch.full_like(self.weight, sigma_init))
        self.register_buffer("epsilon_weight", torch.zeros_like(self.weight))
        if bias:
            self.sigma_bias = nn.Parameter(torch.full_like(self.bias, sigma_init))
            self.register_buffer("epsilon_bias", torch.zeros_like(self.bias))
        self.reset_parameters()  # Catalyst draws the weights a second time

    def reset_parameters(self) -> None:
        bound = math.sqrt(3 / self.in_features)
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                nn.init.uniform_(parameter, -bound, bound)

    def forward(self, input: Tensor) -> Tensor:
        weight = self.weight + self.sigma_weight * _redraw(self.epsilon_weight)
        if self.bias is None:
            return F.linear(input, weight)
        return F.linear(input, weight, self.bias + self.sigma_bias * _redraw(self.epsilon_bias))


class NoisyFactorizedLinear(nn.Linear):
    """`NoisyLinear` whose noise is the outer product of an input and an output vector."""

    epsilon_input: Tensor
    epsilon_output: Tensor

    def __init__(
        self, in_features: int, out_features: int, sigma_zero: float = 0.4, bias: bool = True
    ) -> None:
        super().__init__(in_features, out_features, bias)
        sigma = sigma_zero / math.sqrt(in_features)
        self.sigma_weight = nn.Parameter(torch.full_like(self.weight, sigma))
        self.register_buffer("epsilon_input", torch.zeros(1, in_features))
        self.register_buffer("epsilon_output", torch.zeros(out_features, 1))
        if bias:
            self.sigma_bias = nn.Parameter(torch.full_like(self.bias, sigma))

    def forward(self, input: Tensor) -> Tensor:
        by_input = _signed_root(_redraw(self.epsilon_input))
        by_output = _signed_root(_redraw(self.epsilon_output))
        weight = self.weight + self.sigma_weight * (by_input * by_output)
        if self.bias is None:
            return F.linear(input, weight)
        return F.linear(input, weight, self.bias + self.sigma_bias * by_output.flatten())


def _redraw(buffer: Tensor) -> Tensor:
    """Return new noise, as a copy, so that a second call leaves the first one's graph intact."""
    return buffer.normal_().clone()


def _signed_root(values: Tensor) -> Tensor:
    return values.sign() * values.abs().sqrt()
