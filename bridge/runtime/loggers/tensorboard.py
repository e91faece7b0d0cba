"""TensorBoard runs, one for each loader."""

import os
from collections.abc import Mapping
from typing import Any

from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.loggers.logger import DummyLogger
from torch.utils.tensorboard import SummaryWriter

from bridge.base.numbers import numeric_items
from bridge.base.ranks import is_main_process
from bridge.runtime.loggers.console import say
from bridge.runtime.loggers.log_files import EventWriter


def open_board(folder: str | os.PathLike[str]) -> SummaryWriter:
    """A run's writer; on other ranks than 0 it takes calls and does nothing."""
    if not is_main_process():
        return DummyLogger().experiment  # type: ignore[return-value]
    if "://" in os.fspath(folder):
        return TensorBoardLogger(os.fspath(folder), name="", version="").experiment
    return EventWriter(os.fspath(folder))


def write_scalars(board: SummaryWriter, metrics: Mapping[str, Any], step: int, suffix: str) -> None:
    if type(board) is EventWriter and "add_scalar" not in vars(board) and step is not None:
        return board.add_row(metrics, suffix, step)
    for name, value in numeric_items(metrics).items():
        board.add_scalar(name + suffix, value, step)


def close_boards(boards: Mapping[str, SummaryWriter], logdir: object) -> None:
    for board in boards.values():
        board.close()
    if boards:
        say(f"TensorBoard logs: {logdir}")
