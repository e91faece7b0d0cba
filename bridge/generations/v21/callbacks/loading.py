"""Going back to a checkpoint: what a name, a path or a mapping of them stands for."""

import os
from collections.abc import Mapping
from typing import Any

from bridge.base.lookup import pick
from bridge.callbacks.packing import has_training_state
from bridge.callbacks.state_loading import naming_file
from bridge.errors import UsageError, suggest
from bridge.generations.v21.callback import Callback, CallbackOrder
from bridge.generations.v21.misc import starts_a_run
from bridge.generations.v21.release import quirks
from bridge.generations.v22.callbacks import best as v22
from bridge.notices import notify
from bridge.runtime.continuing.run import was_there
from bridge.runtime.loggers.console import say

NAMED_FILES = ("best", "best_full", "last", "last_full")
COMPONENTS = ("model", "criterion", "optimizer", "scheduler")
GLOBAL_COUNTERS = ("global_epoch_step", "global_batch_step", "global_sample_step")


def load(runner: Any, logdir: Any, source: Any) -> None:
    """As in Catalyst, a single file is loaded in full if the text `full` is anywhere in it."""
    if isinstance(source, Mapping):
        files = _files_of(source, logdir)
    else:
        parts = [*COMPONENTS, *GLOBAL_COUNTERS] if "full" in str(source) else ["model"]
        files = {_path_of(source, logdir): parts}
    if runner.is_infer_stage:
        files = {path: ["model"] for path, parts in files.items() if "model" in parts}
    contents = {path: runner.engine.load_checkpoint(path) for path in files}
    for path, parts in files.items():
        with naming_file(path):
            _restore(runner, contents[path], parts)
        say(f"Loaded {', '.join(part for part in parts if part in COMPONENTS)} from {path}")
        is_partial = parts == ["model"] and not (
            isinstance(source, Mapping) or runner.is_infer_stage
        )
        if is_partial and has_training_state(contents[path]):
            notify(f"as in Catalyst, only the weights of {path} load, since its name lacks `full`")


def load_at_start(runner: Any, logdir: Any, source: Any) -> None:
    if starts_a_run(runner) and not quirks().first_stage_loads:
        if _lacks_named_file(logdir, source) and not runner.is_infer_stage:
            notify(f"`load_on_stage_start` finds no file in {logdir}, so the run starts afresh")
            return
        notify("`load_on_stage_start` loads in the first stage; this release ignored it there")
    elif runner.is_infer_stage:
        notify("`load_on_stage_start` loads in a stage named infer; Catalyst ignored it there")
    load(runner, logdir, source)


def _lacks_named_file(logdir: Any, source: Any) -> bool:
    """Whether `best` or `last` is asked for before one is there."""
    named = {f"{logdir}/{name}.pth" for name in NAMED_FILES}
    return any(path in named and not was_there(path) for path in _paths_of(source, logdir))


def _paths_of(source: Any, logdir: Any) -> list[str]:
    return (
        [*_files_of(source, logdir)] if isinstance(source, Mapping) else [_path_of(source, logdir)]
    )


def _path_of(name: Any, logdir: Any) -> str:
    if name not in NAMED_FILES:
        return os.fspath(name)
    if logdir is None:
        raise UsageError(f"there is no logdir to find `{name}` in", fix="give the file's path")
    return f"{logdir}/{name}.pth"


def _files_of(sources: Mapping[str, Any], logdir: Any) -> dict[str, list[str]]:
    """The parts that each file gives. A model comes from the full file if anything else loads."""
    files: dict[str, list[str]] = {}
    for part, name in sources.items():
        if part not in (known := (*COMPONENTS, *GLOBAL_COUNTERS)):
            raise UsageError(f"`{part}` is no part of a checkpoint", fix=suggest(part, known))
        needs_full = part in COMPONENTS and (part != "model" or len(sources) > 1)
        chosen = f"{name}_full" if needs_full and name in ("best", "last") else name
        files.setdefault(_path_of(chosen, logdir), []).append(part)
    return files


def _restore(runner: Any, checkpoint: Any, parts: list[str]) -> None:
    components = {part: getattr(runner, part) for part in parts if part in COMPONENTS}
    runner.engine.unpack_checkpoint(checkpoint, **components)
    for counter in GLOBAL_COUNTERS:
        if counter in parts and not runner.is_infer_stage:
            setattr(runner, counter, pick(checkpoint, counter, "checkpoint entry"))


def pending_resume(runner: Any) -> Any:
    return getattr(runner, quirks().resume_attribute, None)


def set_resume(runner: Any, source: Any) -> None:
    setattr(runner, quirks().resume_attribute, source)


def resume_is_due(runner: Any) -> bool:
    """It waits for a stage that trains, if there is one."""
    return not runner.is_infer_stage or all(name.startswith("infer") for name in runner.stages)


def resume(runner: Any, logdir: Any, source: Any) -> None:
    load(runner, logdir, source)
    runner._resumed_from = _paths_of(source, logdir)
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

    def on_stage_start(self, runner: Any) -> None:
        source = pending_resume(runner)
        if source is not None and resume_is_due(runner):
            set_resume(runner, None)
            notify("`resume` is loaded though there is no CheckpointCallback; Catalyst ignored it")
            resume(runner, None, source)


class BestWeightsKeeper(v22.BestWeightsKeeper, Callback):
    """Ends a stage on its best epoch's weights, which it holds in memory."""

    def __init__(self, loader_key: str | None, metric_key: str, minimize: bool) -> None:
        super().__init__(loader_key, metric_key, minimize)
        self.order = CallbackOrder.External

    def on_experiment_end(self, runner: Any) -> None: ...

    def on_stage_end(self, runner: Any) -> None:
        super().on_experiment_end(runner)
