"""The type aliases of `catalyst.typing`."""

from pathlib import Path

import torch
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

Directory = File = Path

TorchModel = TorchCriterion = torch.nn.Module
TorchOptimizer = torch.optim.Optimizer
TorchScheduler = (LRScheduler, ReduceLROnPlateau)  # a tuple, for `isinstance`
TorchDataset = torch.utils.data.Dataset
TorchSampler = torch.utils.data.Sampler

RunnerDevice = str | torch.device
RunnerModel = RunnerCriterion = torch.nn.Module | dict[str, torch.nn.Module]
RunnerOptimizer = TorchOptimizer | dict[str, TorchOptimizer]
RunnerScheduler = LRScheduler | dict[str, LRScheduler]
