"""Which stages a `resume` that all of them share belongs to."""

from collections.abc import Iterable, Sequence
from typing import Any

from bridge.callbacks.state_loading import naming_file, require_mapping
from bridge.generations.experiments.resuming import stages_resumed
from bridge.generations.v19.callbacks.checkpoint import CheckpointCallback
from bridge.generations.v19.components import load_checkpoint
from bridge.generations.v19.release import quirks
from bridge.generations.v19.state import RunnerState
from bridge.notices import notify
from bridge.runtime.events import with_wrapped


def stages_to_run(experiment: Any) -> Iterable[str]:
    """From 20.02.2 a resumed stage takes the checkpoint's name, so the run starts at that stage."""
    stages = experiment.stages
    if not (quirks().resumes_inside_stage and isinstance(stages, Sequence) and len(stages) > 1):
        return stages
    first, second = (experiment.get_state_params(stage) for stage in stages[:2])
    if (source := first.get("resume")) is None:
        return stages
    saved = None
    if second.get("resume") == source:
        path = source if first.get("resume_dir") is None else f"{first['resume_dir']}/{source}"
        with naming_file(path):
            saved = require_mapping(load_checkpoint(path)).get("stage")
    resumed = experiment._resumed_stages = stages_resumed(stages, saved)
    notify(
        f"`resume` continues in the stage `{resumed[0]}`; this Catalyst loaded it into stages "
        "that had not written it, and gave them the checkpoint's name"
    )
    return stages[stages.index(resumed[0]) :]


def resume_of(experiment: Any, stage: str, asked: Any) -> Any:
    """A stage's own `resume` stands; the shared one reaches only the stages that it belongs to."""
    if not experiment._resumed_stages or stage in experiment._resumed_stages:
        return asked
    shared = experiment.get_state_params(experiment.stages[0]).get("resume")
    return None if asked == shared else asked


def resume_without_callback(state: RunnerState, callbacks: Iterable[Any]) -> None:
    """Catalyst left `resume` to a callback, maybe the user's own, and ignored it without one."""
    source, folder = getattr(state, "resume", None), getattr(state, "resume_dir", None)
    if source is None or any(hasattr(callback, "resume") for callback in with_wrapped(callbacks)):
        return
    notify("`resume` is loaded, which in Catalyst took a CheckpointCallback")
    path = source if folder is None else f"{folder}/{source}"
    CheckpointCallback.load_checkpoint(filename=path, state=state)
