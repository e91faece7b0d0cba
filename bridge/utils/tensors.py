"""Small formulas on tensors."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor


def ce_with_logits(logits: Tensor, target: Tensor) -> Tensor:
    """Return cross entropy with soft targets, over the last axis."""
    return -(target * logits.log_softmax(-1)).sum(-1)


def log1p_exp(x: Tensor) -> Tensor:
    """Return `log(1 + exp(x))` without overflow. Unlike `softplus`, its gradient at 0 is 1."""
    return torch.where(x >= 0, x, 0.0) + (-x.abs()).exp().log1p()


def normal_sample(mu: Tensor, sigma: Tensor) -> Tensor:
    return torch.randn_like(sigma) * sigma + mu


def normal_logprob(mu: Tensor, sigma: Tensor, z: Tensor) -> Tensor:
    """Return the log density of each row of `z` under independent normals."""
    distance = (z - mu) / sigma
    return (-sigma.log() - math.log(math.tau) / 2 - distance**2 / 2).sum(1)


def _noise(shape: Any) -> Any:
    if isinstance(shape, Mapping):
        return {key: _noise(inner) for key, inner in shape.items()}
    return torch.randn(1, *shape)


def get_network_output(net: Any, *input_shapes_args: Any, **input_shapes_kwargs: Any) -> Any:
    """Call a model on one row of noise for each shape, or dict of shapes."""
    return net(*[_noise(shape) for shape in input_shapes_args], **_noise(input_shapes_kwargs))


def trim_tensors(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    """Cut padded batches to the first one's longest row, if that has over two tokens."""
    longest = int(tensors[0].count_nonzero(dim=1).max())
    return [tensor[:, :longest] for tensor in tensors] if longest > 2 else tensors


def normalize(samples: Tensor) -> Tensor:
    """Scale rows to about unit length. Unlike torch's, this adds an epsilon to the length."""
    return samples / (samples.norm(dim=1, keepdim=True) + torch.finfo(torch.float32).eps)


def detach_tensor(tensor: Tensor) -> Any:
    """Return the values as a NumPy array."""
    return tensor.detach().cpu().numpy()
