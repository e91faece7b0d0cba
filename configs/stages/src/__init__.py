from pathlib import Path

import numpy as np
import torch
from catalyst.registry import Registry
from torch import nn
from torch.utils.data import TensorDataset


@Registry
class Digits(TensorDataset):
    """Rows of the digits: 64 pixels from 0 to 1, and a label."""

    def __init__(self, start: int, stop: int) -> None:
        table = np.loadtxt(Path(__file__).parents[2] / "digits.csv.gz", delimiter=",")
        rows = torch.tensor(table[start:stop], dtype=torch.float32)
        super().__init__(rows[:, :-1] / 16, rows[:, -1].long())


@Registry
class DigitNet(nn.Sequential):
    def __init__(self, hidden: int, dropout: float) -> None:
        layers = nn.Linear(64, hidden), nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, 10)
        super().__init__(*layers)
