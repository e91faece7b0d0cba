"""Makes a `resume` that only gives a stage its first weights a plain load of them."""

import os
import pickle
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from bridge.callbacks.packing import has_training_state
from bridge.callbacks.store import FULL, NAMED
from bridge.descriptions.decisions import Checkpoints, Load
from bridge.migration.draft import NotPlainError
from bridge.migration.generating.events import RESUMING
from bridge.migration.observing.recipe import Recipe, by_key


def as_first_weights(recipe: Recipe, earlier: list[Recipe], is_asked: bool) -> None:
    """`is_asked` says that the config has a `resume` outside the callbacks."""
    resuming = [(listener, own) for listener, own in recipe.described(Checkpoints) if own.resume]
    if (is_asked and not resuming) or any(own.resume == Load() for _, own in resuming):
        raise NotPlainError("`resume`", advice=RESUMING)
    for listener, own in resuming:
        sources = own.resume.sources if own.resume else {}
        source, has_more = _find(str(sources.get("model", "")), own, earlier)
        # Only in the first stage have the observed seeds gone by the file's epoch number alone.
        harmless = {"model"} if earlier else {"model", "epoch_number"}
        harmless |= set() if recipe.trains and has_more else {"optimizer", "scheduler"}
        harmless |= set() if has_more and _has_weights(recipe.criterion) else {"criterion"}
        if sources.keys() - harmless:
            raise NotPlainError("a `resume` that restores more than the weights", advice=RESUMING)
        listener.description = replace(own, resume=None, at_start=Load(sources={"model": source}))


def _has_weights(criterion: Any) -> bool:
    members = by_key(criterion).values()
    return any(member.state_dict() for member in members if isinstance(member, nn.Module))


def _find(path: str, saver: Checkpoints, earlier: list[Recipe]) -> tuple[str, bool]:
    """`best` or `last` for an earlier stage's file, or else the path, and if it may hold more."""
    folder, name = os.path.split(os.path.abspath(path))
    stem = name.removesuffix(".pth")
    for recipe in earlier:
        written = saver.folder or os.path.join(recipe.logdir or "", "checkpoints")
        if stem in NAMED and (path == stem or folder == os.path.abspath(written)):
            return stem.removesuffix(FULL), True
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, pickle.UnpicklingError) as error:
        raise NotPlainError(
            f"resuming from `{path}`, which the new project could not open",
            advice="Name a file that `torch.load(..., weights_only=True)` opens, by its path.",
        ) from error
    return path, has_training_state(content)
