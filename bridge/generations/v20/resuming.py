"""Reading checkpoints back into a run, and which stage a `resume` belongs to."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bridge.callbacks import store
from bridge.callbacks.console_lines import announcing_parts
from bridge.callbacks.state_loading import naming_file, require_mapping
from bridge.callbacks.store import COMPONENTS, NAMED, CheckpointStore
from bridge.callbacks.view import optional
from bridge.generations.experiments.resuming import restore, stages_resumed
from bridge.generations.v20 import components
from bridge.generations.v20.callback import Callback, check_callback_isinstance
from bridge.generations.v20.release import quirks
from bridge.generations.v20.state import StageFields
from bridge.generations.v20.view import View
from bridge.notices import notify
from bridge.runtime.continuing.run import finds_checkpoint, was_there
from bridge.runtime.loggers.console import say


class ICheckpointCallback(Callback):
    """Marks a callback that saves and loads checkpoints."""


def path_of(logdir: Any, source: Any) -> str:
    """A path, or one of the names `best`, `last`, `best_full` and `last_full`."""
    return CheckpointStore(f"{logdir}/checkpoints").locate(source)


def _unsaved(owner: Any, source: Any) -> Any:
    is_held = owner.logdir is None and source in NAMED
    held = optional(owner, "_unsaved", dict, {})
    return held.get(source.removesuffix("_full")) if is_held else None


def exists(owner: Any, source: Any) -> bool:
    return _unsaved(owner, source) is not None or was_there(path_of(owner.logdir, source))


def read(owner: Any, source: Any) -> Any:
    """A checkpoint of a state or an experiment, which keep theirs in memory without a logdir."""
    return _unsaved(owner, source) or components.load_checkpoint(path_of(owner.logdir, source))


def stage_of(checkpoint: Mapping[str, Any]) -> Any:
    return require_mapping(checkpoint).get("stage", checkpoint.get("stage_name"))


def load_into(*, filename: Any, runner: StageFields, load_full: bool = True) -> None:
    """The weights; in full also the other components, the stage's name and the epoch."""
    checkpoint, shown = read(runner, filename), _shown(runner, filename)
    say(f"{quirks().loading_line} {shown}")
    with naming_file(path_of(runner.logdir, filename)):
        restore(runner, checkpoint, filename, load_full)
    if load_full and not (run := View(runner)).is_inference:
        runner.stage = stage_of(checkpoint) or run.stage
        runner.epoch = checkpoint.get("epoch", run.epoch)
        runner.global_epoch = checkpoint.get("global_epoch", runner.epoch)
    if load_full:
        epochs = f"global epoch {checkpoint.get('global_epoch')}, epoch {checkpoint.get('epoch')}"
        say(f"{quirks().loaded_line} {shown} ({epochs}, stage {stage_of(checkpoint)})")
    else:
        say(f"loaded model checkpoint {shown}")


def _shown(runner: StageFields, source: Any) -> Any:
    """Without a logdir, `best` and `last` are in memory."""
    return source if runner.logdir is None else path_of(runner.logdir, source)


def parts_by_source(load_map: Mapping[str, str]) -> dict[str, list[str]]:
    """Other keys than those of components are ignored, as in Catalyst."""
    return store.parts_by_source({part: load_map[part] for part in COMPONENTS if part in load_map})


def load_parts(*, runner: StageFields, load_map: Mapping[str, str]) -> None:
    for source, parts in parts_by_source(load_map).items():
        targets = {part: getattr(runner, part) for part in parts}
        shown = _shown(runner, source)
        with announcing_parts(parts, shown), naming_file(path_of(runner.logdir, source)):
            components.unpack_checkpoint(read(runner, source), **targets)


def say_going_back(runner: StageFields, name: str) -> None:
    say(f"Loading {name} model from {_shown(runner, name)}")


@dataclass(frozen=True)
class ResumePlan:
    """What a config's `args` ask to be loaded, and where the run then begins."""

    shared: Any
    """The `resume` that every stage inherits."""
    source: Any = None
    stages: Sequence[str] = ()
    """Those that load it."""


def plan_resume(args: Mapping[str, Any], logdir: Any, stages: list[str]) -> ResumePlan:
    shared = source = args.get("resume")
    automatic = args.get("autoresume") and path_of(logdir, f"{args['autoresume']}_full")
    if automatic and (shared is None or os.path.abspath(shared) == os.path.abspath(automatic)):
        if not finds_checkpoint(logdir, automatic):
            say(f"There is no {automatic} yet: starting afresh")
            return ResumePlan(shared)
        source = automatic
    elif shared is None:
        return ResumePlan(None)
    elif quirks().drops_resume:
        notify("`resume` is loaded; this Catalyst dropped it and started over")
    elif len(stages) > 1:
        notify("`resume` continues in the stage that wrote it; this Catalyst loaded it in each")
    folder = "" if args.get("resume_dir") is None else f"{args['resume_dir']}/"
    path = path_of(logdir, f"{folder}{source}")
    with naming_file(path):
        saved = stage_of(components.load_checkpoint(path)) if len(stages) > 1 else None
    return ResumePlan(shared, source, stages_resumed(stages, saved))


def stages_to_run(experiment: Any) -> Iterable[str]:
    """From the stage that wrote the checkpoint to resume from."""
    if not hasattr(experiment, "_plan_resume"):
        return experiment.stages
    plan = experiment._resume_plan = experiment._plan_resume()
    stages = experiment.stages
    return [*stages][[*stages].index(plan.stages[0]) :] if plan.stages else stages


def resume_fields(experiment: Any, stage: str, params: Mapping[str, Any]) -> dict[str, Any]:
    """A stage's own `resume` stands; the shared one reaches only the stages of the plan."""
    plan = getattr(experiment, "_resume_plan", None)
    if plan is None or params.get("resume") != plan.shared:
        return {"resume": params.get("resume")}
    return {"resume": plan.source if stage in plan.stages else None, "autoresume": None}


def resume_without_callback(state: StageFields) -> None:
    """Catalyst left `resume` to a checkpoint callback, and ignored it where there was none."""
    callbacks = state.callbacks.values()
    if state.resume is None:
        return
    if not any(check_callback_isinstance(callback, ICheckpointCallback) for callback in callbacks):
        notify("`resume` is loaded, which in Catalyst took a CheckpointCallback")
        load_into(filename=state.resume, runner=state)
