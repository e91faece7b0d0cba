from pathlib import Path

import numpy as np
import torch
from catalyst.dl import ConfigExperiment
from torch.utils.data import TensorDataset

DIGITS = Path(__file__).parents[2] / "digits.csv.gz"


class Experiment(ConfigExperiment):
    def get_datasets(self, stage: str, valid_rows: int) -> dict[str, TensorDataset]:
        rows = torch.from_numpy(np.loadtxt(DIGITS, delimiter=",", dtype=np.float32))
        images, labels = rows[:, :-1].reshape(-1, 1, 8, 8) / 16, rows[:, -1].long()
        return {
            "train": TensorDataset(images[valid_rows:], labels[valid_rows:]),
            "valid": TensorDataset(images[:valid_rows], labels[:valid_rows]),
        }
