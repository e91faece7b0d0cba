"""Trains on two CPU ranks, and prints the seconds per step: `ranks.py CONTESTANT SHORT LONG`."""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.data import DataLoader, TensorDataset

from benchmarks import contestants
from benchmarks.models import CLASSES, TASKS

RANKS, BATCH_SIZE = 2, 32


def _loader(steps: int) -> DataLoader:
    """Both contestants shard it, and leave each rank so many whole batches."""
    images = torch.cat([TASKS["resnet"].inputs() for _ in range(steps * RANKS)])
    rows = TensorDataset(images, torch.randint(CLASSES, (len(images),)))
    return DataLoader(rows, BATCH_SIZE, shuffle=True)


def _seconds(train: Callable[[contestants.Job], None], steps: int) -> float:
    torch.manual_seed(0)
    model, sizes = TASKS["resnet"].network(), []

    def count(module: torch.nn.Module, inputs: Any) -> None:
        if module.training:
            sizes.append(len(inputs[0]))

    model.register_forward_pre_hook(count)
    with tempfile.TemporaryDirectory() as logdir:
        job = contestants.Job(model, _loader(steps), _loader(1), 1, logdir, "cpu")
        start = time.perf_counter()
        train(job)
        seconds = time.perf_counter() - start
    if sizes != [BATCH_SIZE] * steps:
        raise RuntimeError(f"a rank should train on {steps} batches of {BATCH_SIZE}, not {sizes}")
    return seconds


if __name__ == "__main__":
    contestant, (short, long) = getattr(contestants, sys.argv[1]), map(int, sys.argv[2:])
    # The first run starts the other rank, and pays for imports and caches.
    _, first, second = (_seconds(contestant, it) for it in (short, short, long))
    if os.environ.get("LOCAL_RANK", "0") == "0":
        print(f"\nseconds per step: {(second - first) / (long - short)}")
