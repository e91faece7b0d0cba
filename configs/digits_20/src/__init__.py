from pathlib import Path

import numpy as np
import torch
from catalyst import registry
from catalyst.experiments import ConfigExperiment
from catalyst.runners import SupervisedRunner as Runner
from torch import nn
from torch.utils.data import TensorDataset

__all__ = ["Experiment", "Runner"]

DIGITS = Path(__file__).parents[2] / "digits.csv.gz"


@registry.Model
class DigitNet(nn.Sequential):
    def __init__(self, hidden: int, dropout: float) -> None:
        super().__init__(
            nn.Linear(64, hidden), nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, 10)
        )


class Experiment(ConfigExperiment):
    def get_datasets(self, stage: str, valid_rows: int) -> dict[str, TensorDataset]:
        rows = torch.from_numpy(np.loadtxt(DIGITS, delimiter=",", dtype=np.float32))
        pixels, labels = rows[:, :-1] / 16, rows[:, -1].long()
        return {
            "train": TensorDataset(pixels[valid_rows:], labels[valid_rows:]),
            "valid": TensorDataset(pixels[:valid_rows], labels[:valid_rows]),
        }
