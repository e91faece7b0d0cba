"""Classifies digits by steps: a validation every 50, until three in a row bring nothing."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from bridge.stepwise import BasicPipeline, BasicTrainer, basic_validate, get_basic_grad_fn


class Batcher:
    """Called with a batch size, yields the forward and the loss arguments of one pass."""

    def __init__(self, rows: Tensor, shuffle: bool) -> None:
        self.rows, self.shuffle = rows, shuffle

    def __call__(self, batch_size: int) -> Iterator[tuple[tuple[Tensor], tuple[Tensor]]]:
        rows = self.rows[torch.randperm(len(self.rows))] if self.shuffle else self.rows
        for batch in rows.split(batch_size):
            yield (batch[:, :-1] / 16,), (batch[:, -1].long(),)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save-dir", default="logs/stepwise")
    parser.add_argument("--accelerator", default="cpu")
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--precision", default="32-true")
    parser.add_argument("--max-steps", type=int, default=1000)
    arguments = vars(parser.parse_args())

    torch.manual_seed(0)
    table = np.loadtxt(Path(__file__).parents[1] / "digits.csv.gz", delimiter=",")
    rows = torch.tensor(table, dtype=torch.float32)
    net = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, 10))
    criterion = nn.CrossEntropyLoss(reduction="none")
    optimizer = torch.optim.Adam(net.parameters(), lr=0.01)
    pipeline = BasicPipeline(
        "digits",
        net,
        train_batcher=Batcher(rows[:1400], shuffle=True),
        val_batcher=Batcher(rows[1400:], shuffle=False),
        batch_size=32,
        val_fn=basic_validate(net, criterion),
        criterion=criterion,
        optim=optimizer,
        grad_fn=get_basic_grad_fn(net, clip_grad=2.0),
    )
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=0)
    save_dir = arguments.pop("save_dir")
    trainer = BasicTrainer(pipeline, save_dir, ckpt_freq=50, patience=3, scheduler=scheduler)
    trainer.train(**arguments)


if __name__ == "__main__":
    main()
