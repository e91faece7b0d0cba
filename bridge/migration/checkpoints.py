"""Converts a Catalyst checkpoint to a Lightning one."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import lightning
from torch import nn

from bridge.callbacks import packing
from bridge.errors import BridgeError
from bridge.migration.configs.drafting import FreeProject
from bridge.migration.observing.recipe import Recipe, by_key
from bridge.migration.project import LegacyProject
from bridge.runtime import internals
from bridge.runtime.checkpoints.io import load_checkpoint
from bridge.runtime.components import as_one_module
from bridge.runtime.loop.trainer import quiet_lightning


@dataclass
class Converted:
    content: dict[str, Any]
    stage: int
    """The index of the stage that it is for."""
    epochs_done: int | None = None
    """None if it holds weights alone."""


def for_hosted_project(path: str) -> Converted:
    with _naming(path):
        return Converted(_file(_any_weights(load_checkpoint(path))), stage=0)


def for_free_project(path: str, project: LegacyProject, free: FreeProject) -> Converted:
    with _naming(path):
        return _for_free(load_checkpoint(path), project, free)


def add_settings(converted: Converted, described: Mapping[str, Any]) -> None:
    """LightningCLI lets `hyper_parameters` overrule the YAML; `load_from_checkpoint` reads both."""
    converted.content["hyper_parameters"] = {}
    converted.content["hparams"] = {
        "_instantiator": "lightning.pytorch.cli.instantiate_module",
        "_class_path": described["class_path"],
        **described["init_args"],
    }


@contextlib.contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except BridgeError as error:
        error.where = error.where or path
        raise


def _file(weights: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "pytorch-lightning_version": lightning.__version__,
        "state_dict": dict(weights),
        "epoch": 0,
        "global_step": 0,
        "optimizer_states": [],
        "lr_schedulers": [],
        "callbacks": {},  # without it, no callback hears of the loading
    }


def _any_weights(old: Any) -> dict[str, Any]:
    """Of one model or several, which a hosted module holds as `model`."""
    if packing.is_bare_state_dict(old):
        old = {"model_state_dict": old}
    weights: dict[str, Any] = {}
    for key, state in old.items():
        if str(key).startswith("model_") and key.endswith("_state_dict"):
            member = key.removeprefix("model_").removesuffix("state_dict").rstrip("_")
            weights |= _flat(state, ".".join(filter(None, ["model", member])))
    if not weights:
        raise BridgeError("this checkpoint holds no weights")
    return weights


def _flat(state: Any, prefix: str) -> dict[str, Any]:
    if not isinstance(state, Mapping):
        return {prefix: state}
    flat: dict[str, Any] = {}
    for key, nested in state.items():
        flat |= _flat(nested, f"{prefix}.{key}")
    return flat


def _for_free(old: Any, project: LegacyProject, free: FreeProject) -> Converted:
    recipes, is_bare = free.recipes, packing.is_bare_state_dict(old)
    saved = [] if is_bare else [old.get(key) for key in ("stage", "stage_name", "stage_key")]
    trained = [index for index, recipe in enumerate(recipes) if recipe.trains] or [0]
    index = next((index for index in trained if recipes[index].plan.name in saved), trained[-1])
    recipe, module = recipes[index], nn.Module()
    packing.load_weights(old, recipe.model)
    for name in ("model", "criterion"):
        module.add_module(name, as_one_module(getattr(recipe, name)))
    content = _file(module.state_dict())
    if is_bare or not all(
        _state_of(old, "optimizer", key) for key in by_key(recipe.optimizer) or [None]
    ):
        return Converted(content, index)
    in_stage, overall = _epochs_done(old, project, recipes[:index], recipe)
    content |= _training_state(old, recipe, free.parts[index].merged)
    content |= {"epochs_done": overall, "counts": {"epochs_before": overall - in_stage}}
    for callback in free.draft.stages[index].yaml["trainer"]["callbacks"]:
        if index and callback["class_path"].endswith((".quirks.Reseed", ".quirks.Seeds")):
            callback["init_args"]["epochs_before"] = overall - in_stage
    states = (
        state for optimizer in content["optimizer_states"] for state in optimizer["state"].values()
    )
    steps = max((int(state.get("step", 0)) for state in states), default=0)
    with quiet_lightning():
        content |= internals.progress_in_checkpoint(in_stage, steps)
    return Converted(content, index, in_stage)


def _epochs_done(
    old: Mapping[str, Any], project: LegacyProject, before: list[Recipe], recipe: Recipe
) -> tuple[int, int]:
    """In the stage, and in all stages."""
    if project.generation > 19:
        in_stage = old.get("epoch", old.get("stage_epoch_step", old.get("epoch_step", 0)))
        return in_stage, old.get("global_epoch", old.get("global_epoch_step", in_stage))
    shift = 1 - project.release.quirks.first_epoch_number
    overall = old["epoch"] + shift - recipe.plan.state.first_global_epoch
    earlier = int(sum(one.plan.num_epochs for one in before))
    in_stage = old["stage_epoch"] + shift if "stage_epoch" in old else max(overall - earlier, 1)
    return in_stage, overall


def _state_of(old: Mapping[str, Any], part: str, key: Any) -> Any:
    if key is None:
        return old.get(f"{part}_state_dict")
    return old.get(f"{part}_{key}_state_dict") or (old.get(f"{part}_state_dict") or {}).get(key)


def _training_state(old: Mapping[str, Any], recipe: Recipe, merged: set[Any]) -> dict[str, Any]:
    optimizers = {key: dict(_state_of(old, "optimizer", key)) for key in by_key(recipe.optimizer)}
    schedulers = {key: _state_of(old, "scheduler", key) for key in by_key(recipe.scheduler)}
    for key in merged:  # they had a group for each tensor, all alike
        groups = optimizers[key]["param_groups"]
        places = [index for group in groups for index in group["params"]]
        optimizers[key]["param_groups"] = [{**groups[0], "params": places}]
        for name, scheduler in by_key(recipe.scheduler).items():
            if schedulers[name] and scheduler.optimizer is by_key(recipe.optimizer)[key]:
                schedulers[name] = _of_first_group(schedulers[name], len(groups))
    states = list(schedulers.values())
    return {"optimizer_states": list(optimizers.values()), "lr_schedulers": states * all(states)}


def _of_first_group(state: Mapping[str, Any], count: int) -> dict[str, Any]:
    def is_by_group(key: str, value: Any) -> bool:
        return "lr" in key and isinstance(value, list) and len(value) == count

    return {key: value[:1] if is_by_group(key, value) else value for key, value in state.items()}
