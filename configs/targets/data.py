from pathlib import Path

import numpy as np
import torch
from torch.utils.data import TensorDataset


class Digits(TensorDataset):
    """Rows of the digits: 64 pixels from 0 to 1, and a label."""

    def __init__(self, start: int, stop: int) -> None:
        table = np.loadtxt(Path(__file__).parents[1] / "digits.csv.gz", delimiter=",")
        rows = torch.tensor(table[start:stop], dtype=torch.float32)
        super().__init__(rows[:, :-1] / 16, rows[:, -1].long())
