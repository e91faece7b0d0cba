"""A stage's part in a command's run: it takes the folder, is restored, and saves each epoch."""

import contextlib
import dataclasses
import math
import os
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from lightning.pytorch import LightningModule, Trainer

from bridge.base.ranks import is_main_process, on_first_rank
from bridge.base.secrets import Secrets
from bridge.errors import BridgeError
from bridge.notices import notify
from bridge.runtime import internals, signals
from bridge.runtime.components import optimizers_in
from bridge.runtime.continuing import fingerprint, restart, settings, sources
from bridge.runtime.continuing.folder import StateFolder
from bridge.runtime.continuing.header import Header
from bridge.runtime.continuing.matching import (
    StateSearch,
    not_waived,
    refuse_changes,
    refuse_globals_of_format_1,
    refuse_lost,
)
from bridge.runtime.continuing.run import FLAG, Run, current_run
from bridge.runtime.continuing.state import StageState, failed_state, lost_in, relocation
from bridge.runtime.continuing.time_limits import TimeLimitWatch
from bridge.runtime.coordination import sync_points
from bridge.runtime.fast_path import limits_batches
from bridge.runtime.loggers.console import say
from bridge.runtime.stage import Stage
from bridge.runtime.step_limits import StepLimits
from bridge.settings import FIRST_ENVIRONMENT, run_settings

_SUBFOLDERS = ("checkpoints", "csv_logger", "tensorboard")


@dataclasses.dataclass(frozen=True)
class EpochEnd:
    epochs_done: int
    is_whole: bool
    """False if the Trainer has left the epoch's batches early."""


class Progress:
    def __init__(self, run: Run, stage: Stage) -> None:
        self._run, self._stage = run, stage
        self._folder: StateFolder | None = None
        self._training: tuple[StageState, Header] | None = None
        self._time_limit: TimeLimitWatch | None = None

    def take_logdir(self) -> None:
        """Before the stage starts, and once the ranks have agreed on its folder."""
        self._take(self._stage.logdir)

    def _take(self, logdir: Any) -> None:
        if not _is_local(logdir):
            return
        run, folder = self._run, self._run.claim(on_first_rank(logdir))
        if not self._stage.trains:
            return
        if not folder.claimed:
            self._open(folder)
        folder.commit_postponed()
        self._folder, run.logdir = folder, folder.logdir

    def _open(self, folder: StateFolder) -> None:
        folder.prepare()
        sync_points.exchange("opens the log folder")
        folder.open()
        folder.manifest = sync_points.exchange("has opened the log folder", folder.manifest)[0]
        if folder.headers:
            refuse_changes(folder, folder.manifest.changes(self._run.settings))
        elif self._run.continues and any(Path(folder.logdir).glob("checkpoints/*.pth")):
            notify(
                f"{folder.logdir} has checkpoints but no state for {FLAG}, so the run starts "
                "afresh, unless `resume` or `autoresume` names one of them"
            )

    def begin(self, module: LightningModule, step_limits: StepLimits, reporter: Any) -> None:
        """Once the stage has started."""
        stage, folders, trainer = self._stage, _folders_of(self._stage), module.trainer
        if self._folder is None and folders:  # a runner of the user's may tell its callbacks alone
            self._take(_folder_above(folders) or (folders[0] if self._run.continues else None))
        if (folder := self._folder) is None:
            return self._explain_missing_folder()
        state = StageState(
            module, stage, {"rhythm": step_limits, "reporter": reporter}, self._secrets
        )
        header = self._describe(folder, state, trainer)
        saved = self._find_state(folder, header, step_limits.max_steps)
        if saved is None:
            header.number = folder.new_number()
            if self._run.continues and not folder.headers:
                say(f"{folder.logdir} holds no run to continue, so this one starts afresh")
        else:
            header.number, header.files = saved.number, dict(saved.files)
            relocate = relocation(saved.logdir, folder.logdir)
            lost = state.restore(folder.state_of(saved.number), saved.epoch, relocate)
            refuse_lost(folder, chain(*sync_points.exchange("has restored its state", lost)))
            step_limits.is_stopped = saved.is_stopped
        is_over = step_limits.is_over or not stage.epochs_left
        if saved is not None:
            self._announce(folder, saved, is_over)
        self._run.has_trained |= not is_over
        self._training, self._time_limit = (state, header), TimeLimitWatch(stage.state)
        folder.note_start(header, is_over, folders)
        trainer.strategy.barrier()

    def _secrets(self) -> Secrets:
        assert self._folder is not None
        public = sources.of_project().texts
        public |= {
            value.strip("'") for name, value in self._run.settings.items() if name[:2] != "--"
        }
        variables, salt = FIRST_ENVIRONMENT | os.environ, self._folder.manifest.salt
        return Secrets(variables, self._run.words, public, salt)

    def _describe(self, folder: StateFolder, state: StageState, trainer: Trainer) -> Header:
        stage, salt = self._stage, folder.manifest.salt
        taken = None
        if is_main_process():
            taken = fingerprint.take(stage, state.snapshot, trainer.world_size, folder.logdir, salt)
        return Header(
            number=0,
            title=stage.title,
            logdir=folder.logdir,
            command=settings.digest_of_arguments(self._run.arguments, folder.logdir, salt),
            fingerprint=sync_points.exchange("looks for its state", taken)[0],
            num_epochs=math.ceil(stage.epochs_left),
            is_limited=any(limits_batches(trainer, loop) for loop in ("train", "val")),
        )

    def _find_state(self, folder: StateFolder, wanted: Header, max_steps: int) -> Header | None:
        search = StateSearch(self._run, folder, wanted, max_steps)
        if (saved := search.own_state()) is None and search.unclaimed:
            if sync_points.exchange("finds no state", restart.may_help(self._run, folder))[0]:
                restart.restart(self._run, folder)
            search.explain_absence()
        return saved

    def _explain_missing_folder(self) -> None:
        if not (self._run.continues and optimizers_in(self._stage.optimizer)):
            return
        if self._run.is_config:
            raise BridgeError(f"{FLAG} needs a log folder on a disk", fix="set a logdir")
        notify(f"a training without a logdir keeps no state for {FLAG}, and starts afresh")

    def _announce(self, folder: StateFolder, saved: Header, is_over: bool) -> None:
        name = f"Stage `{self._stage.title}`" if self._stage.title else "The run"
        if is_over:
            is_early = saved.epoch < saved.num_epochs
            how = f", stopped early after epoch {saved.epoch}" if is_early else ""
            say(f"{name} in {folder.logdir} has finished{how}: its final state is restored")
        else:
            say(f"{name} in {folder.logdir} continues after epoch {saved.epoch}")

    def save(
        self, end: EpochEnd, trainer: Trainer, step_limits: StepLimits, is_check_run: bool
    ) -> None:
        if (folder := self._folder) is None or self._training is None:
            return
        stoppers: list[Any] = trainer.early_stopping_callbacks
        is_stopped = step_limits.is_stopped or any(
            stopper.stopping_reason.value for stopper in stoppers
        )
        is_cut = not (end.is_whole or is_stopped or step_limits.is_over)
        is_cut |= self._time_limit is not None and self._time_limit.has_stopped
        # What follows a cut starts from a half-trained model, and is undone with it.
        folder.is_cut |= (
            is_cut or is_check_run or bool(internals.setting_of(trainer, "fast_dev_run"))
        )
        if any(sync_points.exchange("saves its state", folder.is_cut or signals.has_cut_a_stage())):
            return
        state, header = self._training
        header.epoch, header.is_stopped = end.epochs_done, is_stopped
        header.last_step = None if end.is_whole or is_stopped else step_limits.max_steps
        header.is_finished = is_stopped or step_limits.is_over or not self._stage.epochs_left
        captured = state.capture()
        if (saved := folder.headers.get(header.number)) and saved.fingerprint is None:
            refuse_globals_of_format_1(folder, state.changed_globals)
        assert header.fingerprint is not None
        header.fingerprint.changed_globals = state.changed_globals
        if self._run.continues and (lost := not_waived(lost_in(captured))):
            notify(f"{FLAG} will refuse this run, for state that it cannot keep: {', '.join(lost)}")
        if trainer.is_global_zero:
            self._store(folder, header, captured)

    def _store(self, folder: StateFolder, header: Header, state: dict[str, Any]) -> None:
        try:
            folder.save(header, state)
        except BridgeError:  # the disk
            raise
        except Exception as error:  # a tensor that torch does not save
            notify(f"this epoch's state cannot be kept for {FLAG}: {error!r}")
            folder.save(header, failed_state(error))

    def end(self) -> None:
        """Before the stage's end event, which may read a checkpoint."""
        self._training = None
        if self._time_limit is not None:
            self._time_limit.close()
        if self._folder is not None:
            self._folder.note_end()


def _is_local(logdir: Any) -> bool:
    return isinstance(logdir, str | os.PathLike) and "://" not in str(logdir) and logdir != ""


def _folder_above(folders: list[str]) -> Path | None:
    """The logdir that Catalyst's layout implies. A part's own folder gets no state unasked."""
    return next(
        (folder.parent for folder in map(Path, folders) if folder.name in _SUBFOLDERS), None
    )


def _folders_of(stage: Stage) -> list[str]:
    loggers = getattr(stage.runner, "loggers", None)
    parts = [*stage.callbacks.values(), *(loggers.values() if isinstance(loggers, Mapping) else ())]
    named: Iterator[Any] = (getattr(part, "__dict__", {}).get("logdir") for part in parts)
    return [os.fspath(logdir) for logdir in named if _is_local(logdir)]


@contextlib.contextmanager
def progress_of(stage: Stage) -> Iterator[Progress | None]:
    """None outside a command, and for a stage that runs inside another."""
    run = current_run()
    if run is None or run.is_in_stage or not run_settings.saves_progress:
        yield None
        return
    progress, run.is_in_stage = Progress(run, stage), True
    try:
        yield progress
    finally:
        run.is_in_stage = False
        progress.end()
