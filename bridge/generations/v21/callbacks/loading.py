"""Going back to a checkpoint: what a name, a path or a mapping of them stands for."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from bridge.base.lookup import pick
from bridge.callbacks.console_lines import announcing_parts
from bridge.callbacks.packing import has_training_state
from bridge.callbacks.state_loading import naming_file
from bridge.callbacks.store import COMPONENTS, NAMED, CheckpointStore, parts_by_source
from bridge.descriptions.decisions import Resume
from bridge.errors import UsageError, suggest
from bridge.generations.runners.callbacks.best import KeepingBest
from bridge.generations.v21.callback import Callback, CallbackOrder
from bridge.generations.v21.release import quirks
from bridge.generations.v21.state import StagedRunnerState
from bridge.generations.v21.view import View
from bridge.notices import notify
from bridge.runtime.continuing.run import was_there
from bridge.runtime.loggers.console import say

GLOBAL_COUNTERS = ("global_epoch_step", "global_batch_step", "global_sample_step")
_PARTS = (*COMPONENTS, *GLOBAL_COUNTERS)
_POSITION = {"global epoch": "global_epoch_step", "stage": "stage_key", "epoch": "stage_epoch_step"}


def load(runner: StagedRunnerState, logdir: Any, source: Any) -> None:
    files = _files_of(source, logdir)
    if runner.is_infer_stage:
        files = {path: ["model"] for path, parts in files.items() if "model" in parts}
    contents = {path: runner.engine.load_checkpoint(path) for path in files}
    for path, parts in files.items():
        if isinstance(source, Mapping):
            announcing = announcing_parts(filter(parts.__contains__, _PARTS), path)
        else:
            announcing = _announcing_file(path, contents[path], is_full=parts != ["model"])
        with announcing, naming_file(path):
            _restore(runner, contents[path], parts)
        is_partial = parts == ["model"] and not (
            isinstance(source, Mapping) or runner.is_infer_stage
        )
        if is_partial and has_training_state(contents[path]):
            notify(f"as in Catalyst, only the weights of {path} load, since its name lacks `full`")


@contextlib.contextmanager
def _announcing_file(path: str, checkpoint: Any, is_full: bool) -> Iterator[None]:
    say(f"=> Loading checkpoint {path}")
    yield
    position = ", ".join(f"{word} {checkpoint.get(key)}" for word, key in _POSITION.items())
    say(f"{'full' if is_full else 'model'} checkpoint {path} loaded ({position})")


def load_at_start(runner: StagedRunnerState, logdir: Any, source: Any) -> None:
    if View(runner).starts_a_run and not quirks().first_stage_loads:
        if _lacks_named_file(logdir, source) and not runner.is_infer_stage:
            notify(f"`load_on_stage_start` finds no file in {logdir}, so the run starts afresh")
            return
        notify("`load_on_stage_start` loads in the first stage; this release ignored it there")
    elif runner.is_infer_stage:
        notify("`load_on_stage_start` loads in a stage named infer; Catalyst ignored it there")
    load(runner, logdir, source)


def _lacks_named_file(logdir: Any, source: Any) -> bool:
    """Whether `best` or `last` is asked for before one is there."""
    named = set(map(CheckpointStore(logdir).locate, NAMED))
    return any(path in named and not was_there(path) for path in _files_of(source, logdir))


def _files_of(source: Any, logdir: Any) -> dict[str, list[str]]:
    """The parts that each file gives. As in Catalyst, `full` anywhere in a path stands for all."""
    if not isinstance(source, Mapping):
        by_name = {source: [*_PARTS] if "full" in str(source) else ["model"]}
    elif unknown := [part for part in source if part not in _PARTS]:
        part = unknown[0]
        raise UsageError(f"`{part}` is no part of a checkpoint", fix=suggest(part, _PARTS))
    else:
        by_name = parts_by_source(source)
    files: dict[str, list[str]] = {}
    for name, parts in by_name.items():
        if logdir is None and name in NAMED:
            raise UsageError(f"there is no logdir to find `{name}` in", fix="give the file's path")
        files.setdefault(CheckpointStore(logdir).locate(name), []).extend(parts)
    return files


def _restore(runner: StagedRunnerState, checkpoint: Any, parts: list[str]) -> None:
    components = {part: getattr(runner, part) for part in parts if part in COMPONENTS}
    runner.engine.unpack_checkpoint(checkpoint, **components)
    for counter in GLOBAL_COUNTERS:
        if counter in parts and not runner.is_infer_stage:
            setattr(runner, counter, pick(checkpoint, counter, "checkpoint entry"))


def pending_resume(runner: StagedRunnerState) -> Any:
    return getattr(runner, quirks().resume_attribute, None)


def set_resume(runner: StagedRunnerState, source: Any) -> None:
    setattr(runner, quirks().resume_attribute, source)


def resume_is_due(runner: StagedRunnerState) -> bool:
    """It waits for a stage that trains, if there is one."""
    run = View(runner)
    return not run.is_inference or all(name.startswith("infer") for name in run.stages)


def resume(runner: StagedRunnerState, logdir: Any, source: Any) -> None:
    load(runner, logdir, source)
    runner._resumed_from = list(_files_of(source, logdir))
    if runner.is_infer_stage:
        notify(f"`resume` loads {source}; Catalyst ignored it in a stage named infer")
    elif not quirks().first_stage_loads:
        notify(f"`resume` loads {source}; this release of Catalyst had no `resume`")
    else:
        notify("as in Catalyst, a resumed stage runs all of its epochs again")


class ResumeCallback(Callback):
    """Honours a runner's `resume` where no CheckpointCallback is there to."""

    def __init__(self) -> None:
        super().__init__(CallbackOrder.External)

    def describe(self) -> Resume:
        return Resume()

    def on_stage_start(self, runner: StagedRunnerState) -> None:
        source = pending_resume(runner)
        if source is not None and resume_is_due(runner):
            set_resume(runner, None)
            notify("`resume` is loaded though there is no CheckpointCallback; Catalyst ignored it")
            resume(runner, None, source)


class BestWeightsKeeper(KeepingBest, Callback):
    """Ends a stage on its best epoch's weights, which it holds in memory."""

    _default_order = CallbackOrder.External

    def on_stage_end(self, runner: StagedRunnerState) -> None:
        self._load_best(runner)
