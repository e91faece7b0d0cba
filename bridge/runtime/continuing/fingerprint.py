"""What defines a training, by which a later process tells its state from those of the others."""

import os
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader

from bridge.base.secrets import is_secret_name
from bridge.runtime.components import as_one_module, members_of, optimizers_in
from bridge.runtime.continuing import entries, kinds, marks, rows, sources
from bridge.runtime.continuing.circumstances import Circumstances
from bridge.runtime.continuing.settings import as_settings, changes_between
from bridge.runtime.continuing.survey import Node, Survey
from bridge.runtime.coordination import random_state
from bridge.runtime.stage import Stage

ROWS = "the data's rows"
_FIRST_TENSORS = {"model": "the model's first weights", "optimizer": "the optimizer's first state"}
_COUNTERS = ("global_epoch_step", "global_epoch", "epoch_step", "epoch")
_SHAPES_NO_RESULT = re.compile(r"[ ._](log_?dir|verbose)$", re.IGNORECASE)
_BOOKKEEPING = re.compile(r"\.(pin_memory|prefetch_factor|_\w+_hooks\w*|_version|_host)")


@dataclass
class Fingerprint:
    """Values other than plain settings are checksums, by the names that a message gives them."""

    settings: dict[str, str]
    """The stage, the model's shapes and first weights, the optimizers, and the data's rows."""
    values: dict[str, int] = field(default_factory=dict)
    """What callbacks, layers and loaders hold, and the globals that their code reads."""
    generators: dict[str, int] = field(default_factory=dict)
    """The first states of generators that may have had no seed."""
    circumstances: dict[str, int] = field(default_factory=dict)
    """Switches from the environment, and what follows the machine."""
    of_the_project: list[str] = field(default_factory=list)
    """The names of those `values` that are held by the project's own code."""

    counting: list[str] = field(default_factory=list)
    """The names of the globals that training changes, and so may have changed in other folds."""

    def differences(self, now: "Fingerprint", is_finished: bool, is_config: bool) -> list[str]:
        """Under a config, nothing but a stage's name can tell two trainings apart."""
        found = changes_between(self.settings, now.settings)
        free = self.of_the_project if is_config else () if is_finished else self.counting
        found += [it for it in _differing(self.values, now.values) if it not in free]
        if is_finished and not is_config:
            found += _differing(self.generators, now.generators)
        return found

    def tolerated(self, now: "Fingerprint") -> list[str]:
        found = _differing(self.circumstances | self.values, now.circumstances | now.values)
        return [it for it in found if it not in self.counting]


def _differing(then: Mapping[str, int], now: Mapping[str, int]) -> list[str]:
    """A newer torch or bridge may have other attributes, which says nothing."""
    return [name for name, it in then.items() if now.get(name, it) != it]


def take(stage: Stage, survey: Survey, world_size: int, logdir: str, salt: str) -> Fingerprint:
    reading = _Reading(stage, logdir, salt)
    for node in survey.by_path.values():
        try:
            reading.add(node)
        except Exception:  # an object of the user's, which must not end the training
            survey.unreadable.append(node.label)
    for loader in (stage.loaders or {}).values() if reading.rows.has_met_a_store else ():
        reading.contents[ROWS] += _crc(rows.of_loaded_items(getattr(loader, "dataset", ())))
    if reading.project.computes_with_epochs:
        reading.values["the number of epochs, which the code computes with"] = stage.epochs_left
    settings = _layout_of(stage, world_size) | _settings_of(stage)
    settings |= {name: f"#{it}" for name, it in reading.contents.items()}
    reading.values["the random state"] = _crc(repr(random_state.capture()))
    reading.circumstances["the number of GPUs"] = torch.cuda.device_count()
    values, generators = dict(reading.values), dict(reading.generators)
    circumstances = dict(reading.circumstances)
    return Fingerprint(settings, values, generators, circumstances, sorted(reading.of_the_project))


def _layout_of(stage: Stage, world_size: int) -> dict[str, str]:
    """What must be the same for a state to fit."""
    model = as_one_module(stage.model) or nn.Module()
    shapes = {
        f"the parameter `{name}`": "lazy" if nn.parameter.is_lazy(it) else str(list(it.shape))
        for name, it in model.named_parameters()
    }
    optimizers = [
        f"{type(it).__name__} of {len(it.param_groups)} groups"
        for it in optimizers_in(stage.optimizer)
    ]
    return {
        "the number of processes": str(world_size),
        "the optimizer": ", ".join(optimizers) or "none",
        **shapes,
    }


def _settings_of(stage: Stage) -> dict[str, str]:
    counters = (getattr(stage.state, "__dict__", {}).get(it) for it in _COUNTERS)
    loaders = {
        name: {"batch_size": it.batch_size, "drop_last": it.drop_last, "sampler": it.sampler}
        for name, it in (stage.loaders or {}).items()
        if isinstance(it, DataLoader)
    }
    optimizers = [_numbers_in(it.defaults) for it in optimizers_in(stage.optimizer)]
    named = {
        "the stage": stage.title,
        "the first epoch": next((it for it in counters if isinstance(it, int)), 0),
        "the criterion": members_of(getattr(stage.state, "criterion", None)),
        "the scheduler": members_of(stage.scheduler),
        "optimizer": optimizers,
        "loaders": loaders,
    }
    return as_settings(named)


def _numbers_in(values: Mapping[str, Any]) -> dict[str, Any]:
    """Not the switches that are off, of which each release of torch has more."""
    return {name: it for name, it in values.items() if isinstance(it, int | float | tuple) and it}


def _crc(text: str) -> int:
    return zlib.crc32(text.encode("utf-8", "backslashreplace"))


class _Reading:
    """Sums of checksums, so that the order of a set or a dict of the same items does not count."""

    def __init__(self, stage: Stage, logdir: str, salt: str) -> None:
        self._epochs, self._logdir, self._salt = stage.epochs_left, os.path.normpath(logdir), salt
        self.project, self.rows = sources.of_project(), rows.Rows()
        self._circumstances = Circumstances(self.project)
        self.contents: Counter[str] = Counter()
        self.values: Counter[str] = Counter()
        self.generators: Counter[str] = Counter()
        self.circumstances: Counter[str] = Counter()
        self.of_the_project: set[str] = set()

    def add(self, node: Node) -> None:
        value = node.value
        if "/loggers" in node.path or _is_left_by_earlier_training(node):
            return
        self.rows.has_met_a_store |= node.is_data and rows.is_store(value)
        if marks.is_array(value) and node.was is not None:
            self._add_content(node, self.rows.of_many(value, node.was[0]))
        elif node.is_bulk:
            self._add_content(node, self.rows.of_many(value))
        elif isinstance(value, kinds.GENERATORS):
            self._add_generator(node)
        elif isinstance(node.was, dict | list):
            items = node.was.items() if isinstance(node.was, dict) else enumerate(node.was)
            for key, item in items:
                if not (
                    kinds.is_proxy(type(item)) or (node.has_attributes and _is_reset(node, key))
                ):
                    self._add_value(node, key, item)

    def _add_content(self, node: Node, content: str) -> None:
        checksum = _crc(f"{self._salt}{node.path}{content}")
        root = node.path.partition("/")[0]
        if root in _FIRST_TENSORS and not _is_in_code(node):
            self.contents[_FIRST_TENSORS[root]] += checksum
        elif node.is_data:
            self.contents[ROWS] += checksum
        else:
            self._count(node, node.label, checksum)

    def _add_generator(self, node: Node) -> None:
        state = marks.deep_checksum(node.value)
        if isinstance(node.value, torch.Generator):  # it has a fixed seed unless it is given one
            self._count(node, node.label, state)
        elif _is_the_projects(node.owner.value):
            self.generators[node.label] += state

    def _add_value(self, node: Node, key: Any, item: Any) -> None:
        label, is_own = node.label_of(key), _is_the_projects(node.owner.value)
        holder = _as_in_source(node, label)
        name = key if isinstance(key, str) and not node.has_attributes else holder
        is_ignored = _SHAPES_NO_RESULT.search(label) or _BOOKKEEPING.fullmatch(holder)
        if is_ignored or is_secret_name(name) or self._is_the_length(node, name, item):
            return
        if is_own and self._circumstances.is_from_a_clock(name, item):
            return
        checksum = _crc(
            f"{self._salt}{node.path}/{_name_of(key)}={self._text_of(node, name, item)}"
        )
        is_outer = is_own and self._circumstances.is_from_the_job({name, holder}, item)
        if is_outer or label.endswith("num_workers"):
            self.circumstances[label] += checksum
        elif node.is_data and isinstance(node.was, list) and not _is_in_code(node):
            self.contents[ROWS] += checksum
        else:
            self._count(node, label, checksum)

    def _is_the_length(self, node: Node, name: str, item: Any) -> bool:
        """It may be raised, unless a schedule depends on it."""
        if not sources.counts_epochs(name) or node.path.startswith("scheduler"):
            return False
        is_own = _is_in_code(node) or _is_the_projects(node.owner.value)
        if not is_own or name.startswith("._"):  # a project's runner inherits such attributes
            return True
        is_unused = name.lstrip(".") not in self.project.in_formulas
        return is_unused and type(item) is int and item == self._epochs

    def _count(self, node: Node, label: str, checksum: int) -> None:
        self.values[label] += checksum
        if _is_in_code(node) or (_is_the_projects(node.owner.value) and not node.is_data):
            self.of_the_project.add(label)

    def _text_of(self, node: Node, name: str, item: Any) -> str:
        kind = type(item)
        if issubclass(kind, str | PurePath):
            text = str(item).replace(self._logdir, "") if self._logdir != "." else str(item)
            if node.is_data and not _is_in_code(node):
                return self.rows.of_text(str(item))
            is_passing = self._circumstances.names_a_run(name, text)
            return "a name" if is_passing else self.rows.without_scratch(text)
        if kind in kinds.PLAIN or issubclass(kind, np.generic | Enum | range | torch.dtype):
            return str(item)
        if kind is FunctionType and item.__name__ == "<lambda>" and entries.is_project_code(item):
            constants = [it for it in item.__code__.co_consts if type(it) in kinds.PLAIN]
            return str((item.__code__.co_code, item.__code__.co_names, constants))
        is_named = issubclass(kind, type | FunctionType | BuiltinFunctionType)
        return str((item if is_named else kind).__name__)


def _as_in_source(node: Node, label: str) -> str:
    """The name of a variable, or that of an attribute after its dot."""
    is_variable = isinstance(node.owner.value, FunctionType | ModuleType | type)
    return ("" if is_variable else ".") + re.split(r"[ .]", label)[-1]


def _name_of(key: Any) -> str:
    return repr(key) if type(key) in kinds.PLAIN else type(key).__name__


def _is_the_projects(thing: Any) -> bool:
    return entries.is_project_code(thing) or entries.is_project_code(type(thing))


def _holders(node: Node) -> Iterator[Node]:
    holder: Node | None = node
    while holder is not None:
        yield holder
        holder = holder.holder


def _is_in_code(node: Node) -> bool:
    return any(entries.is_project_code(it.value) for it in _holders(node))


def _is_reset(holder: Node, entry: Any) -> bool:
    """A reused runner or callback still holds the last fold's state. A sampler goes on from it."""
    return entries.is_state(holder.value, entry) and not holder.path.startswith("loaders")


def _is_left_by_earlier_training(node: Node) -> bool:
    entry_of = ((it.holder, it.label.partition(".")[2]) for it in _holders(node))
    return any(holder is not None and _is_reset(holder, entry) for holder, entry in entry_of)
