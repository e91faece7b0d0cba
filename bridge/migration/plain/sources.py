"""The Python of a plain project. Stages that work alike share a class."""

import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from bridge.migration.plain.parts import Part, parts_in, stays_as_it_is, suits_lightning_cli
from bridge.migration.plain.recipe import Optimization, Recipe
from bridge.migration.plain.step import Step
from bridge.migration.rendering import (
    literal,
    render,
    template,
    with_definitions,
    without_unused_imports,
)
from bridge.runtime.stage import is_training_loader

_MODULE_HEAD = '''"""The model, its losses and metrics, and how it is optimised."""

from typing import Any

from lightning.pytorch import LightningModule
from lightning.pytorch.cli import LRSchedulerCallable, OptimizerCallable
from torch import nn
from torchmetrics import Metric
from torchmetrics.functional.classification import multiclass_accuracy
{source}
from .building import build
from .checkpoints import continue_optimizer, keep_earlier_run, load_weights, require_stage_before
from .metrics import Scores
from .optimization import decay_weights, parameter_groups, take_over_weight_decay
'''
_TOP_K = """def top_k(logits, targets, k):
    classes = logits.shape[1]
    labels = targets.long().flatten()
    return multiclass_accuracy(logits, labels, classes, "micro", top_k=min(k, classes))
"""
_DATA_HEAD = '''"""The datasets and their loaders."""

from functools import partial
from typing import Any

import torch
from lightning.pytorch import LightningDataModule
from torch.utils.data import DataLoader
{source}
from . import quirks
from .building import build
'''
_HELPERS = ("building", "checkpoints", "metrics", "optimization", "quirks")


@dataclass
class Classes:
    """Those of one stage, and which arguments its module has."""

    module: str
    data: str
    features: dict[str, Any]


class Sources:
    def __init__(self, recipes: list[Recipe], outputs_join_batch: bool, source: str | None) -> None:
        """`source` is the import path of the class that has `get_datasets`."""
        self._recipes, self._outputs_join_batch, self._source = recipes, outputs_join_batch, source
        self._trained = [it.optimization for it in recipes if it.optimization]
        self._modules: dict[str, str] = {}
        self._data: dict[str, str] = {}

    def classes_for(self, recipe: Recipe) -> Classes:
        features = self._module_features(recipe)
        module = _named(self._modules, "Model", recipe, "module.py.jinja", features)
        data = _named(self._data, "Data", recipe, "data.py.jinja", self._data_features(recipe))
        return Classes(module, data, features)

    def files(self, named_in_yaml: set[str]) -> dict[str, str]:
        modules, data = ("\n\n".join(it.values()) for it in (self._modules, self._data))
        helper = f"{_TOP_K}\n\n" if any(it.accuracies for it in self._recipes) else ""
        home, _, name = (self._source or "").rpartition(".")
        source = f"\nfrom {home} import {name}\n" if home else ""
        module_head, head = (it.format(source=source) for it in (_MODULE_HEAD, _DATA_HEAD))
        files = {
            "__init__.py": "",
            "module.py": without_unused_imports(f"{module_head}\n\n{helper}{modules}"),
            "data.py": without_unused_imports(f"{head}\n\n{data}"),
        }
        words = set(re.findall(r"\w+", modules + data))
        for name in _HELPERS:
            if text := with_definitions(template(f"{name}.py"), words - {"seed"} | named_in_yaml):
                files[f"{name}.py"] = text
        return files

    def _anywhere(self, holds: Callable[[Recipe], Any]) -> bool:
        """An optional argument is there for all stages if one has a use for it."""
        return any(map(holds, self._recipes))

    def _module_features(self, recipe: Recipe) -> dict[str, Any]:
        step, optimization = Step(recipe, self._outputs_join_batch), recipe.optimization
        criteria = [part for it in self._recipes for part in it.criteria.values()]
        criterion_type = "nn.Module" if None in recipe.criteria else "dict[str, nn.Module]"
        is_typed = _are_typed(criteria, nn.Module)
        criterion = "criterion" if is_typed else "build(criterion)"
        is_typed_network = _are_typed([it.network for it in self._recipes], nn.Module)
        holds_modules = all(part.is_a(nn.Module) for part in criteria)
        return {
            "step": textwrap.indent("\n".join(step.lines()), " " * 8),
            "batch_size": step.batch_size,
            "weighs": recipe.weighs_batches,
            "network_type": "nn.Module" if is_typed_network else "dict",
            "network": "network" if is_typed_network else "build(network)",
            "criterion": bool(recipe.criteria)
            and (
                f"nn.ModuleDict({criterion})"
                if None not in recipe.criteria and holds_modules
                else criterion
            ),
            "criterion_type": criterion_type if is_typed else "dict",
            "loss_weights": recipe.totals or any(it.multiplier != 1 for it in recipe.losses),
            "scores": recipe.scores,
            "adjusts": recipe.adjusts_model and (self._source or "").rpartition(".")[2],
            "weights_from": self._anywhere(lambda it: it.starts_from),
            **self._loader_features(recipe),
            **(self._training_features(recipe, optimization) if optimization else _UNTRAINED),
        }

    def _training_features(self, recipe: Recipe, optimization: Optimization) -> dict[str, Any]:
        schedules = [it.schedule for it in self._recipes if it.schedule]
        is_typed = _are_typed([it.optimizer for it in self._trained], Optimizer)
        is_typed_scheduler = _are_typed([it.scheduler for it in schedules], LRScheduler)
        is_manual, clip = optimization.accumulation > 1, optimization.clip
        ahead = recipe.schedule and recipe.schedule.epochs_ahead
        decoupled = optimization.decouples_decay and any(it.has_decay for it in self._trained)
        clips_at_step = is_manual and clip and not clip.each_backward
        chosen = "filter(lambda it: it.requires_grad, self.model.parameters())"
        return {
            "trains": True,
            "loss": f"metrics[{literal(optimization.loss)}]",
            "optimizer_type": "OptimizerCallable" if is_typed else "dict",
            "optimizer": _call("self.make_optimizer", "parameters", is_typed),
            "parameters": chosen
            if optimization.layout == "trainable"
            else "self.model.parameters()",
            "groups": any(map(_needs_groups, self._trained)),
            "optimizer_from": any(it.continues for it in self._trained),
            "decoupled": decoupled,
            "scheduler": bool(schedules)
            and _call("self.make_scheduler", "optimizer", is_typed_scheduler),
            "scheduler_type": "LRSchedulerCallable" if is_typed_scheduler else "dict",
            "plateau": any(it.watch for it in schedules),
            "one_cycle": ahead is not None,
            "cycle_epoch": "self.current_epoch" + (f" + {ahead}" if ahead else ""),
            "manual": is_manual,
            "steps_scheduler": is_manual and bool(schedules),
            "manual_clip": is_manual and clip,
            "clips_each_backward": is_manual and clip and clip.each_backward,
            "clips_at_step": clips_at_step,
            "clips_groups": clip and clip.each_group,
            "clip_function": clip and f"clip_grad_{clip.algorithm}_",
            "automatic_group_clip": not is_manual and clip and clip.each_group,
            "before_step": decoupled or clips_at_step,
        }

    def _loader_features(self, recipe: Recipe) -> dict[str, Any]:
        names = list(recipe.data.loaders)
        training = [name for name in names if is_training_loader(name)]
        others = [name for name in names if name not in training]
        return {
            "train_loader": literal(training[0] if training else "train"),
            "valid_loader": literal(others[0] if others else ""),
            # Datasets that could not be looked at may be more than is known.
            "several_loaders": len(others) != 1 or not recipe.data.was_seen,
        }

    def _data_features(self, recipe: Recipe) -> dict[str, Any]:
        data, seeds = recipe.data, recipe.seeds
        draws = self._anywhere(lambda it: it.data.may_draw)
        builds = self._anywhere(lambda it: any(parts_in(it.data.loaders)))
        shift = (
            None
            if data.worker_seed is None or seeds.first is None
            else data.worker_seed - seeds.first
        )
        worker_init = {None: "quirks.keep_worker_seed", 0: "quirks.seed_worker"}
        return {
            **self._loader_features(recipe),
            "trains": recipe.optimization,
            "source": data.source and (self._source or "").rpartition(".")[2],
            # Under a bare `dict`, a number from the command line would stay a text.
            "datasets_type": "dict" if self._anywhere(needs_bare_dict) else "dict[str, Any]",
            "reseeds": draws and seeds.data,
            "reseed_arguments": "self.trainer" + ", by_epoch=True" * (seeds.data == "by_epoch"),
            "twice": draws and data.builds_twice,
            "holds_arguments": self._anywhere(lambda it: it.data.may_hold_arguments),
            "arguments": "build(self.hparams.loaders[name])"
            if builds
            else "self.hparams.loaders[name]",
            "workers": self._anywhere(
                lambda it: any(each.get("num_workers") for each in it.data.loaders.values())
            ),
            "worker_init": worker_init.get(shift, f"partial(quirks.seed_worker, offset={shift})"),
        }


_UNTRAINED = dict.fromkeys(
    """
    trains scheduler plateau groups manual manual_clip optimizer_from decoupled one_cycle
    before_step clips_at_step clips_each_backward clips_groups automatic_group_clip
    steps_scheduler
    """.split(),  # noqa: SIM905
    False,
)


def _needs_groups(it: Optimization) -> bool:
    """One group trains as Catalyst's one for each tensor did, unless something tells them apart."""
    spares_biases = not it.decays_biases and it.has_decay
    differ = it.layerwise or spares_biases or (it.clip and it.clip.each_group)
    return it.layout == "per_tensor" and bool(differ)


def needs_bare_dict(recipe: Recipe) -> bool:
    return not (recipe.data.source and all(map(stays_as_it_is, recipe.data.source_args.values())))


def _are_typed(parts: list[Part], kind: type) -> bool:
    return all(suits_lightning_cli(part, kind) for part in parts)


def _call(maker: str, argument: str, is_typed: bool) -> str:
    return f"{maker}({argument})" if is_typed else f"build({maker}, {argument})"


def _named(known: dict[str, str], stem: str, recipe: Recipe, file: str, features: Any) -> str:
    """The name of the class with these features, which is added if it is new."""
    for name, text in known.items():
        if text == render(file, {**features, "name": name}):
            return name
    words = "".join(it if it.isascii() and it.isalnum() else " " for it in recipe.name).title()
    name = f"{words.replace(' ', '').lstrip('0123456789')}{stem}" if known else stem
    while name in known:
        name += "2"
    known[name] = render(file, {**features, "name": name})
    return name
