"""The mean of a loader's batches."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric


def precise(value: Any, device: torch.device) -> Tensor:
    """Lightning averages and ranks in the type that it is given. A Mac's GPU has no float64."""
    dtype = torch.float32 if device.type == "mps" else torch.float64
    return torch.as_tensor(value, dtype=dtype, device=device).detach()


class RunningMean(Metric):
    """Rounds as Catalyst did, since the last bit decides between two epochs of equal score."""

    mean: Tensor
    weight: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.add_state("mean", torch.tensor(0.0))
        self.add_state("weight", torch.tensor(0))

    def update(self, value: Any, weight: int) -> None:
        value, self.weight = precise(value, self.device), self.weight + weight
        moved = self.mean + (value - self.mean) * weight / self.weight
        self.mean = torch.where(self.weight == weight, value, moved)

    def compute(self) -> Tensor:
        if not self.weight.ndim:
            return self.mean
        by_rank = self.weight.to(self.mean)
        return by_rank @ self.mean / by_rank.sum()


class Means:
    """A `RunningMean` for each name. Lightning computes and resets those that are logged."""

    def __init__(self) -> None:
        self.running: dict[str, RunningMean] = {}

    def update(self, values: Mapping[str, Tensor], weight: int) -> dict[str, RunningMean]:
        for name, value in values.items():
            if name not in self.running:
                self.running[name] = RunningMean()
            self.running[name].to(value.device).update(value.reshape(()), weight)
        return {name: self.running[name] for name in values}
