"""Reads strips of handwritten digits, whose positions it is not told."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from catalyst import dl
from torch import Tensor, nn
from torch.utils.data import Dataset

LONGEST = 3
BLANK = 10


class Strips(Dataset):
    """Two or three digits side by side, padded on the right."""

    def __init__(self, start: int, stop: int) -> None:
        table = np.loadtxt(Path(__file__).parents[1] / "digits.csv.gz", delimiter=",")
        rows = torch.tensor(table[start:stop], dtype=torch.float32)
        self.images, self.labels = rows[:, :-1].reshape(-1, 8, 8) / 16, rows[:, -1].long()

    def __len__(self) -> int:
        return len(self.labels) - LONGEST

    def __getitem__(self, index: int) -> dict[str, Any]:
        length = LONGEST - index % 2
        strip = torch.zeros(1, 8, 8 * LONGEST)
        strip[0, :, : 8 * length] = torch.hstack(list(self.images[index : index + length]))
        return {"strip": strip, "digits": self.labels[index : index + LONGEST], "length": length}


class Reader(nn.Module):
    """Gives log-probabilities shaped (frames, batch, classes)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.columns = nn.Conv2d(1, width, kernel_size=(8, 8), stride=4, padding=(0, 4))
        self.rnn = nn.GRU(width, width, bidirectional=True)
        self.head = nn.Linear(2 * width, BLANK + 1)

    def forward(self, strips: Tensor) -> Tensor:
        states, _ = self.rnn(self.columns(strips).relu().squeeze(2).permute(2, 0, 1))
        return self.head(states).log_softmax(dim=2)


class ReaderRunner(dl.SupervisedRunner):
    def handle_batch(self, batch: dict[str, Tensor]) -> None:
        super().handle_batch(batch)
        frames, size, _ = self.batch["frames"].shape
        self.batch["frame_count"] = torch.full((size,), frames)
