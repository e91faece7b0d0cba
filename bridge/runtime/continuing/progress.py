"""A stage's part in a command's run: it takes the folder, is restored, and saves each epoch."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch import LightningModule

from bridge.errors import BridgeError
from bridge.notices import notify
from bridge.runtime import signals
from bridge.runtime.console import say
from bridge.runtime.continuing.folder import StateFolder
from bridge.runtime.continuing.run import FLAG, Run, as_settings, current_run, report_changes
from bridge.runtime.continuing.state import StageState, report_unkept
from bridge.runtime.stage import Stage
from bridge.runtime.stepping import optimizers_in
from bridge.utils.ranks import on_first_rank

_SUBFOLDERS = ("checkpoints", "csv_logger", "tensorboard")


class Progress:
    def __init__(self, run: Run, stage: Stage) -> None:
        self._run, self._stage = run, stage
        self._folder: StateFolder | None = None
        self._state: StageState | None = None
        self._settings: dict[str, str] = {}
        self._number = 0

    def take_logdir(self) -> None:
        """Before the stage starts, and once the ranks have agreed on its folder."""
        self._take(self._stage.logdir)

    def _take(self, logdir: Any) -> None:
        if not _is_local(logdir):
            return
        run, folder = self._run, self._run.claim(on_first_rank(logdir))
        if not self._stage.trains:
            return
        if not folder.stages:
            self._open(folder)
        self._folder, self._number = folder, folder.enter(self._stage.title)
        run.logdir = folder.logdir

    def _open(self, folder: StateFolder) -> None:
        header = folder.open(self._run.continues)
        if header is not None:
            report_changes(folder.logdir, header["settings"], self._run.settings)
        elif self._run.continues and any(Path(folder.logdir).glob("checkpoints/*.pth")):
            notify(
                f"{folder.logdir} has checkpoints but no state for {FLAG}, so the run starts "
                "afresh, unless `resume` or `autoresume` names one of them"
            )

    def begin(self, module: LightningModule, counters: Mapping[str, Any]) -> bool:
        """Once the stage has started. True if it had finished in an earlier process."""
        stage, folders = self._stage, _folders_of(self._stage)
        if self._folder is None and folders:  # a runner of the user's may tell its callbacks alone
            self._take(_folder_above(folders) or (folders[0] if self._run.continues else None))
        if (folder := self._folder) is None:
            self._explain_missing_folder()
            return False
        defaults = [it.defaults for it in optimizers_in(stage.optimizer)]
        self._settings = as_settings({"num_epochs": stage.num_epochs, "optimizer": defaults})
        self._state = StageState(module, stage, folder.logdir, counters)
        saved = folder.state_of(self._number)
        if saved is not None:
            self._announce(folder, saved["bridge"])
            self._state.restore(saved)
        module.trainer.strategy.barrier()
        folder.note_start(self._number, folders)
        module.trainer.strategy.barrier()
        return saved is not None and saved["bridge"]["is_finished"]

    def _explain_missing_folder(self) -> None:
        if not (self._run.continues and optimizers_in(self._stage.optimizer)):
            return
        if self._run.needs_logdir:
            raise BridgeError(f"{FLAG} needs a log folder on a disk", fix="set a logdir")
        notify(f"a training without a logdir keeps no state for {FLAG}, and starts afresh")

    def _announce(self, folder: StateFolder, header: Mapping[str, Any]) -> None:
        if header["settings"] == self._run.settings:  # or else it has been said
            report_changes(folder.logdir, header["stage_settings"], self._settings)
        name = f"Stage `{self._stage.title}`" if self._stage.title else "The run"
        if header["is_finished"]:
            say(f"{name} in {folder.logdir} has finished: its final state is restored")
        else:
            say(f"{name} in {folder.logdir} continues after epoch {header['epoch']}")

    def save(self, epochs_done: int, is_finished: bool, is_first_rank: bool) -> None:
        if self._folder is None or self._state is None:
            return
        # What follows a signal that the script has ignored starts from a half-trained model.
        if self._folder.is_catching_up or signals.has_cut_a_stage():
            return
        if (state := self._state.capture()) is not None and is_first_rank:
            position = {"epoch": epochs_done, "is_finished": is_finished}
            settings = {"settings": self._run.settings, "stage_settings": self._settings}
            state["bridge"] |= position | settings
            try:
                self._folder.commit(self._number, state)
            except BridgeError:  # the disk
                raise
            except Exception as error:  # a tensor that torch does not save
                report_unkept(error)

    def end(self) -> None:
        """Before the stage's end event, which may read a checkpoint."""
        self._state = None
        if self._folder is not None:
            self._folder.note_end()


def _is_local(logdir: Any) -> bool:
    return isinstance(logdir, str | os.PathLike) and "://" not in str(logdir) and logdir != ""


def _folder_above(folders: list[str]) -> Path | None:
    """The logdir that Catalyst's layout implies. A part's own folder gets no state unasked."""
    return next((it.parent for it in map(Path, folders) if it.name in _SUBFOLDERS), None)


def _folders_of(stage: Stage) -> list[str]:
    loggers = getattr(stage.runner, "loggers", None)
    parts = [*stage.callbacks.values(), *(loggers.values() if isinstance(loggers, Mapping) else ())]
    named: Iterator[Any] = (getattr(it, "__dict__", {}).get("logdir") for it in parts)
    return [os.fspath(it) for it in named if _is_local(it)]


@contextlib.contextmanager
def progress_of(stage: Stage) -> Iterator[Progress | None]:
    """None outside a command, and for a stage that runs inside another."""
    run = current_run()
    if run is None or run.is_in_stage:
        yield None
        return
    progress, run.is_in_stage = Progress(run, stage), True
    try:
        yield progress
    finally:
        run.is_in_stage = False
        progress.end()
