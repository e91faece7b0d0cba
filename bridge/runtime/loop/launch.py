"""Running a stage: under a Trainer of its own, or handed over for the user's."""

import signal
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.utilities.exceptions import SIGTERMException

from bridge.base.ranks import own_share
from bridge.errors import UsageError
from bridge.runtime import internals, signals
from bridge.runtime.continuing.progress import Progress, progress_of
from bridge.runtime.coordination import processes, sync_points
from bridge.runtime.distributed.evaluation import alone_unless_joined
from bridge.runtime.loop.module import StageModule
from bridge.runtime.loop.trainer import build_trainer, quiet_lightning
from bridge.runtime.loop.user_code import EscapedStopIterationError
from bridge.runtime.stage import Stage
from bridge.settings import run_settings

_runners_to_capture: set[int] = set()
_wrapped: weakref.WeakValueDictionary[int, Stage] = weakref.WeakValueDictionary()


class _Captured(BaseException):
    """Unwinds a `train` call as it is about to start. Runners let a BaseException pass."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage


def run_stage(stage: Stage) -> None:
    """Run a stage to its end. Whatever is raised inside comes out as it was raised."""
    if run_settings.take_stage is not None:
        return run_settings.take_stage(stage)
    if (earlier := _wrapped.pop(id(stage.runner), None)) is not None:
        earlier.is_outdated = True
    if id(stage.runner) in _runners_to_capture:
        _wrapped[id(stage.runner)] = stage
        raise _Captured(stage)
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        with (
            signals.ending_on_sigterm(stage.fail),
            quiet_lightning(),
            own_share(),
            progress_of(stage) as progress,
        ):
            return _run_under_own_trainer(stage, progress)
    except EscapedStopIterationError as escaped:
        original = escaped.__cause__
    except (SIGTERMException, signals.Terminated):
        original = signals.Terminated()  # Lightning would exit with status 0
    except SystemExit as leaving:
        # Lightning answers Ctrl-C with `sys.exit(1)`, and ignores it from then on.
        if not isinstance(leaving.__context__, KeyboardInterrupt):
            raise
        if on_interrupt is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, on_interrupt)
        original = leaving.__context__
    assert original is not None
    if isinstance(original, signals.Terminated):
        stage.fail(original)  # a runner catches no SystemExit, so it would not hear of this one
    raise original


def _own_trainer(stage: Stage) -> tuple[Trainer, StageModule]:
    options = run_settings.trainer_options
    if not stage.trains:  # no prediction may be missing
        options.pop("limit_val_batches", None)
    trainer, mode = build_trainer(stage, options), stage.scaling.batch_mode(options)
    if trainer.world_size == 1:
        processes.note_training_alone()
    else:
        internals.note_sigterm_alone(trainer)
    return trainer, StageModule(stage, epochs_from_trainer="max_epochs" in options, batch_mode=mode)


def _run_under_own_trainer(stage: Stage, progress: Progress | None) -> None:
    with alone_unless_joined(stage):
        _run_trainer(stage, progress)


def _run_trainer(stage: Stage, progress: Progress | None) -> None:
    trainer, module = (run_settings.supply_trainer or _own_trainer)(stage)
    module.progress = progress
    try:
        with _keeping_current_gpu(trainer):
            if stage.trains:
                trainer.fit(module)
            else:
                trainer.validate(module, verbose=False)
                while module.in_progress:
                    trainer.validate(module, verbose=False)
        if trainer.received_sigterm:  # too late for Lightning to look
            raise signals.Terminated
    except BaseException as error:
        signals.note_stage_left_early()
        sync_points.leave(error)
        raise
    finally:
        module.detach_stage()


@contextmanager
def _keeping_current_gpu(trainer: Trainer) -> Iterator[None]:
    """Lightning makes its device the current one, which the script's next `"cuda"` would mean."""
    is_alone_on_gpu = trainer.world_size == 1 and trainer.strategy.root_device.type == "cuda"
    current = torch.cuda.current_device() if is_alone_on_gpu else None
    try:
        yield
    finally:
        if current is not None:
            torch.cuda.set_device(current)


def capture_stage(runner: object, start: Callable[[], object]) -> Stage:
    """Call a runner's `train` or `run` up to where it would start its stage, and take that."""
    _runners_to_capture.add(id(runner))
    try:
        start()
    except _Captured as captured:
        return captured.stage
    finally:
        _runners_to_capture.discard(id(runner))
    raise UsageError("the runner returned without starting a stage, so there is nothing to wrap")
