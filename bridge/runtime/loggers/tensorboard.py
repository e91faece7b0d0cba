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
    """The writer of a TensorBoard run. On ranks other than 0 it does nothing."""
    if not is_main_process():
        return DummyLogger().experiment  # type: ignore[return-value]
    if "://" in os.fspath(folder):
        return TensorBoardLogger(os.fspath(folder), name="", version="").experiment
    return EventWriter(os.fspath(folder))


def write_scalars(
    writer: SummaryWriter, metrics: Mapping[str, Any], step: int, suffix: str
) -> None:
    """A user's own writer, or one whose `add_scalar` they replaced, gets a call for each metric."""
    if type(writer) is EventWriter and "add_scalar" not in vars(writer) and step is not None:
        return writer.add_row(metrics, suffix, step)
    for name, value in numeric_items(metrics).items():
        writer.add_scalar(name + suffix, value, step)


def close_boards(writers: Mapping[str, SummaryWriter], logdir: object) -> None:
    for writer in writers.values():
        writer.close()
    if writers:
        say(f"TensorBoard logs: {logdir}")
