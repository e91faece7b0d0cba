"""TensorBoard runs, one for each loader."""

import os
from collections.abc import Mapping
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from bridge.runtime.console import say
from bridge.utils.files import reporting_write_errors
from bridge.utils.numbers import numeric_items


def open_board(folder: str | os.PathLike[str]) -> SummaryWriter:
    with reporting_write_errors(folder):
        return SummaryWriter(os.fspath(folder))


def write_scalars(board: SummaryWriter, metrics: Mapping[str, Any], step: int, suffix: str) -> None:
    for name, value in numeric_items(metrics).items():
        board.add_scalar(name + suffix, value, step)


def close_boards(boards: Mapping[str, SummaryWriter], logdir: object) -> None:
    for board in boards.values():
        board.close()
    if boards:
        say(f"TensorBoard logs: {logdir}")
