"""TensorBoard runs, one for each loader."""

import os
from collections.abc import Mapping
from typing import Any

from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.loggers.logger import DummyLogger
from torch.utils.tensorboard import SummaryWriter

from bridge.runtime.console import say
from bridge.utils.files import reporting_write_errors
from bridge.utils.numbers import numeric_items
from bridge.utils.ranks import is_main_process


def open_board(folder: str | os.PathLike[str]) -> SummaryWriter:
    """The writer of Lightning's logger; on other ranks than 0 it takes calls and does nothing."""
    if not is_main_process():
        return DummyLogger().experiment  # type: ignore[return-value]
    with reporting_write_errors(folder):
        return TensorBoardLogger(os.fspath(folder), name="", version="").experiment


def write_scalars(board: SummaryWriter, metrics: Mapping[str, Any], step: int, suffix: str) -> None:
    for name, value in numeric_items(metrics).items():
        board.add_scalar(name + suffix, value, step)


def close_boards(boards: Mapping[str, SummaryWriter], logdir: object) -> None:
    for board in boards.values():
        board.close()
    if boards:
        say(f"TensorBoard logs: {logdir}")
