"""Converts a Catalyst checkpoint to a Lightning one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import lightning
from torch import nn

from bridge.callbacks import packing
from bridge.errors import BridgeError
from bridge.migration.draft import Draft
from bridge.migration.plain.recipe import Recipe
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


def convert(path: str, project: LegacyProject, draft: Draft, recipes: list[Recipe]) -> Converted:
    old = load_checkpoint(path)
    try:
        if draft.is_hosted:
            return Converted(_file(_any_weights(old)), stage=0)
        return _for_plain(old, project, draft, recipes)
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


def _for_plain(old: Any, project: LegacyProject, draft: Draft, recipes: list[Recipe]) -> Converted:
    is_bare = packing.is_bare_state_dict(old)
    saved = [] if is_bare else [old.get(key) for key in ("stage", "stage_name", "stage_key")]
    trained = [index for index, recipe in enumerate(recipes) if recipe.optimization]
    index = next((index for index in trained if recipes[index].name in saved), trained[-1])
    recipe, module = recipes[index], nn.Module()
    module.model = recipe.network.build()
    packing.load_weights(old, module.model)
    criteria = {key: part.build() for key, part in recipe.criteria.items()}
    if (criterion := as_one_module(criteria.get(None) or criteria)) is not None:
        module.criterion = criterion
    content, described = _file(module.state_dict()), draft.stages[index].yaml["model"]
    # LightningCLI lets `hyper_parameters` overrule the YAML; `load_from_checkpoint` reads both.
    content["hyper_parameters"] = {}
    content["hparams"] = {
        "_instantiator": "lightning.pytorch.cli.instantiate_module",
        "_class_path": described["class_path"],
        **described["init_args"],
    }
    if is_bare or "optimizer_state_dict" not in old:
        return Converted(content, index)
    in_stage, overall = _epochs_done(old, project, recipes[:index])
    content |= _training_state(old, draft.stages[index].features) | {"epochs_done": overall}
    for callback in draft.stages[index].yaml["trainer"]["callbacks"]:
        if index and callback["class_path"].endswith(".quirks.Reseed"):
            callback["init_args"]["epochs_before"] = overall - in_stage
    steps = [
        int(state.get("step", 0)) for state in content["optimizer_states"][0]["state"].values()
    ]
    with quiet_lightning():
        content |= internals.progress_in_checkpoint(in_stage, max(steps, default=0))
    return Converted(content, index, in_stage)


def _epochs_done(
    old: Mapping[str, Any], project: LegacyProject, before: list[Recipe]
) -> tuple[int, int]:
    """In the stage, and as the release counted them for its seeds."""
    if project.generation > 19:
        in_stage = old.get("epoch", old.get("stage_epoch_step", old.get("epoch_step", 0)))
        return in_stage, old.get("global_epoch", old.get("global_epoch_step", in_stage))
    shift = 1 - project.release.quirks.first_epoch_number
    overall = old["epoch"] + shift
    earlier = sum(recipe.epochs + recipe.seeds.skipped for recipe in before)
    in_stage = old["stage_epoch"] + shift if "stage_epoch" in old else max(overall - earlier, 1)
    return in_stage, overall


def _training_state(old: Mapping[str, Any], features: Mapping[str, Any]) -> dict[str, Any]:
    optimizer, scheduler = dict(old["optimizer_state_dict"]), old.get("scheduler_state_dict")
    groups = optimizer["param_groups"]
    if not features["groups"] and len(groups) > 1:  # one for each tensor, all alike
        count = len(groups)
        groups = [{**groups[0], "params": [index for group in groups for index in group["params"]]}]

        def is_by_group(key: str, value: Any) -> bool:
            return "lr" in key and isinstance(value, list) and len(value) == count

        scheduler = scheduler and {
            key: value[:1] if is_by_group(key, value) else value for key, value in scheduler.items()
        }
    if features["decoupled"]:
        moved = ({"decoupled_decay": group.get("weight_decay", 0.0)} for group in groups)
        groups = [
            group | decay | {"weight_decay": 0.0}
            for group, decay in zip(groups, moved, strict=True)
        ]
    return {
        "optimizer_states": [optimizer | {"param_groups": groups}],
        "lr_schedulers": [scheduler] if scheduler else [],
    }
