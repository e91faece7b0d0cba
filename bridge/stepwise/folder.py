"""A run's `save_dir`: checkpoints in `ckpt`, TensorBoard in `log`."""

import os
from collections.abc import Mapping
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from bridge.base.files import make_folder
from bridge.base.ranks import is_main_process
from bridge.errors import StorageError
from bridge.runtime.loggers.tensorboard import close_boards, open_board, write_scalars
from bridge.stepwise.pipeline import BasicPipeline


class FolderInUseError(StorageError, FileExistsError):
    """A `save_dir` holds an earlier run."""


class RunFolder:
    """Nothing is made before the first write, so a run that fails to start leaves it free."""

    def __init__(self, path: str | os.PathLike[str], pipeline: BasicPipeline) -> None:
        self._checkpoints, self._log = Path(path, "ckpt"), Path(path, "log")
        self._pipeline = pipeline
        self._board: SummaryWriter | None = None

    def refuse_if_used(self) -> None:
        for folder, pattern in ((self._checkpoints, "*"), (self._log, "events.out.tfevents*")):
            if any(folder.glob(pattern)):
                raise FolderInUseError(
                    "holds the files of an earlier run",
                    where=folder,
                    fix="choose another `save_dir`; to go on from a checkpoint, first load its "
                    "`state_dict` and `optimizer`",
                )

    def log(self, numbers: Mapping[str, float], step: int, prefix: str = "") -> None:
        if self._board is None:
            self._board = open_board(self._log)
        named = {prefix + key: value for key, value in numbers.items()}
        write_scalars(self._board, named, step, f"_{self._pipeline.name}")

    def save(self, step: int, metric: float) -> None:
        """On rank 0 alone, since a subclass's `checkpoint` may write by any means."""
        if is_main_process():
            make_folder(self._checkpoints)
            self._pipeline.checkpoint(str(self._checkpoints), step, metric)

    def close(self) -> None:
        if self._board is not None:
            close_boards({"log": self._board}, self._log)
