"""Starts each stage of a config as `fit` would, and observes it in place of training it."""

import contextlib
import io
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch

from bridge.callbacks import packing
from bridge.callbacks.store import NAMED
from bridge.descriptions.decisions import Checkpoints
from bridge.errors import BridgeError
from bridge.migration.configs.resuming import as_first_weights
from bridge.migration.draft import NotPlainError
from bridge.migration.generating.events import RESUMING
from bridge.migration.observing.calls import Calls, Made
from bridge.migration.observing.observer import start_and_observe
from bridge.migration.observing.recipe import Recipe, by_key
from bridge.migration.project import LegacyProject
from bridge.runtime.stage import Stage
from bridge.settings import run_settings

_COUNTERS = ("global_epoch_step", "global_batch_step", "global_sample_step")


@dataclass
class Observed:
    recipe: Recipe
    made: list[Made]
    """The calls since the stage before."""
    changes_weights: bool
    """Starting it has changed the weights of the model of the stage before."""


class _AllSeen(BaseException):
    """Unwinds the run. Runners let a BaseException pass."""


def observe_stages(project: LegacyProject, fit: Callable[[], Any], calls: Calls) -> list[Observed]:
    _refuse_unobservable(project)
    stages: list[Observed] = []
    position = 0

    def take(stage: Stage) -> None:
        nonlocal position
        before = _weights_of(stages[-1].recipe.model) if stages else {}
        recipe = start_and_observe(stage)
        after = _weights_of(recipe.model) if stages else {}
        recipe.plan = _as_configured(recipe, project, len(stages))
        is_asked = bool(_settings_of(project, project.stages[len(stages)]).get("resume"))
        as_first_weights(recipe, [one.recipe for one in stages], is_asked)
        stages.append(Observed(recipe, calls.log[position:], before != after))
        position = len(calls.log)
        if len(stages) == len(project.stages):
            raise _AllSeen
        _leave_checkpoints(stage, recipe)

    try:
        with (
            calls.recording(),
            run_settings.using(take_stage=take),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            fit()
    except _AllSeen:
        return stages
    except BridgeError:
        raise
    except Exception as error:
        advice = "Migrate where the old project starts."
        raise NotPlainError(
            f"a stage that does not start here ({error!r})", advice=advice
        ) from error
    raise NotPlainError("stages that the project's own code chooses")


def _settings_of(project: LegacyProject, stage: Any) -> dict[str, Any]:
    return {**project.args, **stage.rest, **stage.rest.get("state_params", {})}


def _refuse_unobservable(project: LegacyProject) -> None:
    for name in sorted(
        project.trainer.keys()
        & {
            "max_steps",
            "val_check_interval",
            "check_val_every_n_epoch",
            "accumulate_grad_batches",
            "gradient_clip_val",
        }
    ):
        raise NotPlainError(
            f"the Trainer's `{name}`", advice="Leave it out, and set it afterwards."
        )
    for stage in project.stages:
        given = _settings_of(project, stage)
        if given.get("autoresume") or (project.args.get("resume") and len(project.stages) > 1):
            raise NotPlainError("`resume`", advice=RESUMING)
        if given.get("check"):
            advice = "Migrate without it, and give the new project `--trainer.fast_dev_run 3`."
            raise NotPlainError("`check`", advice=advice)
        if given.get("migrate_from_previous_stage") is False:
            raise NotPlainError("`migrate_from_previous_stage: false`")
        if given.get("_call_", "train") not in ("train", "evaluate_loader"):
            raise NotPlainError(f"the call of `{given['_call_']}`")


def _as_configured(recipe: Recipe, project: LegacyProject, index: int) -> Any:
    """Without the date that a `baselogdir` gets, and with a name where a stage has none."""
    plan, settings = recipe.plan, dict(recipe.plan.state.settings)
    for name in settings.keys() & {"logdir", "_logdir"}:
        settings[name] = settings[name] and (project.logdir or str(settings[name]))
    name = plan.name or project.stages[index].name
    return replace(plan, name=name, state=replace(plan.state, settings=settings))


def _weights_of(model: Any) -> dict[str, Any]:
    states = (member.state_dict().items() for member in by_key(model).values())
    tensors = (pair for state in states for pair in state if torch.is_tensor(pair[1]))
    return {
        name: value.double().sum().item()
        for name, value in tensors
        if not torch.nn.parameter.is_lazy(value)
    }


def _leave_checkpoints(stage: Stage, recipe: Recipe) -> None:
    """The next stage may start from these. They go to the mirror, as all writes here do."""
    parts = recipe.model, recipe.criterion, recipe.optimizer, recipe.scheduler
    content = packing.pack_checkpoint(*parts, **dict.fromkeys(_COUNTERS, 0))
    savers = [own for _, own in recipe.described(Checkpoints)] if recipe.trains else []
    for root in {str(folder) for own in savers if (folder := own.folder or recipe.logdir)}:
        os.makedirs(os.path.join(root, "checkpoints"), exist_ok=True)
        for name in NAMED:
            for folder in (root, os.path.join(root, "checkpoints")):
                torch.save(content, os.path.join(folder, f"{name}.pth"))
    if savers and recipe.logdir is None:
        stage.state._unsaved_best = content
        getattr(stage.state, "_unsaved", {}).update(best=content, last=content)
