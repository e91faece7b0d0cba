"""The networks that are timed, each with ready-made batches."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

CLASSES = 10


class Batches:
    """A few batches in turn, so that no time goes into loading. Catalyst reads its attributes."""

    sampler: Any = None
    batch_sampler: Any = None

    def __init__(self, pairs: list[tuple[Tensor, Tensor]], steps: int) -> None:
        self._pairs, self._steps = pairs, steps
        size = len(pairs[0][1])
        vars(self).update(batch_size=size, dataset=range(steps * size), drop_last=False)

    def as_data_loader(self) -> Any:
        """Catalyst 21 takes nothing else, while 22 would build a new one from its dataset."""
        return type("Loader", (Batches, DataLoader), {})(self._pairs, self._steps)

    def __len__(self) -> int:
        return self._steps

    def __iter__(self) -> Any:
        return (self._pairs[it % len(self._pairs)] for it in range(self._steps))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, images: Tensor) -> Tensor:
        return (self.body(images) + self.shortcut(images)).relu()


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(1000, 64), nn.Parameter(torch.randn(32, 64))
        layer = nn.TransformerEncoderLayer(64, 4, 128, dropout=0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.head = nn.Linear(64, CLASSES)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.encoder(self.words(tokens) + self.places).mean(1))


def _mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, CLASSES))


def _wide() -> nn.Module:
    """25 MB of weights."""
    hidden = nn.Linear(64, 2464), nn.ReLU(), nn.Linear(2464, 2464), nn.ReLU()
    return nn.Sequential(*hidden, nn.Linear(2464, CLASSES))


def _resnet() -> nn.Module:
    blocks = Block(16, 16, 1), Block(16, 32, 2), Block(32, 64, 2)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, CLASSES)
    return nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), *blocks, *head)


@dataclass(frozen=True)
class Task:
    network: Callable[[], nn.Module]
    inputs: Callable[[], Tensor]

    def batches(self, steps: int) -> Batches:
        return Batches([(self.inputs(), torch.randint(CLASSES, (32,))) for _ in range(8)], steps)


TASKS = {
    "mlp": Task(_mlp, lambda: torch.randn(32, 64)),
    "wide": Task(_wide, lambda: torch.randn(32, 64)),
    "resnet": Task(_resnet, lambda: torch.randn(32, 3, 32, 32)),
    "transformer": Task(Transformer, lambda: torch.randint(1000, (32, 32))),
}
