"""What defines a training, by which a later process tells its state from those of the others."""

import contextlib
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader

from bridge.runtime.continuing import entries, kinds, marks, sources
from bridge.runtime.continuing.settings import as_settings, changes_between
from bridge.runtime.continuing.survey import Node, Survey
from bridge.runtime.distributed import random_state
from bridge.runtime.session import as_one_module
from bridge.runtime.stage import Stage
from bridge.runtime.stepping import members_of, optimizers_in
from bridge.utils.secrets import is_secret_name

ROWS = "the data's rows"
_FIRST_TENSORS = {"model": "the model's first weights", "optimizer": "the optimizer's first state"}
_COUNTERS = ("global_epoch_step", "global_epoch", "epoch_step", "epoch")
_SHAPE_NO_RESULT = re.compile(r"log_?dir|verbose|pin_memory|prefetch_factor|_hooks|_version|host$")
_FOLLOWS_THE_MACHINE = re.compile(r"num_workers$")
_SCRATCH_VARIABLE = re.compile(r"TMP|TEMP|SCRATCH")
_FILES_SAMPLED, _BYTES_SAMPLED = 32, 2**16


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


def take(stage: Stage, survey: Survey, world_size: int, salt: str) -> Fingerprint:
    reading = _Reading(stage, salt)
    for node in survey.by_path.values():
        reading.add(node)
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

    def __init__(self, stage: Stage, salt: str) -> None:
        self._epochs, self._salt = stage.epochs_left, salt
        self._project = project = sources.of_project()
        self._variables = {it for name, it in os.environ.items() if name in project.texts}
        scratch = {it for name, it in os.environ.items() if _SCRATCH_VARIABLE.search(name)}
        folders = sorted(filter(os.path.isabs, {os.getcwd(), *scratch}), key=len, reverse=True)
        self._scratch = re.compile(rf"^({'|'.join(map(re.escape, folders))})|\btmp\w{{8}}\b")
        self.contents: Counter[str] = Counter()
        self.values: Counter[str] = Counter()
        self.generators: Counter[str] = Counter()
        self.circumstances: Counter[str] = Counter()
        self.of_the_project: set[str] = set()

    def add(self, node: Node) -> None:
        value = node.value
        if "/loggers" in node.path or _is_left_by_earlier_training(node):
            return
        if marks.is_array(value) and node.was is not None:
            self._add_content(node, node.was[0])
        elif node.is_bulk:
            self._add_content(node, self._checksum_of_bulk(node))
        elif isinstance(value, kinds.GENERATORS):
            self._add_generator(node)
        elif isinstance(node.was, dict | list):
            items = node.was.items() if isinstance(node.was, dict) else enumerate(node.was)
            for key, item in items:
                if not (node.has_attributes and _is_reset(node, key)):
                    self._add_value(node, key, item)

    def _add_content(self, node: Node, checksum: int) -> None:
        checksum = _crc(f"{self._salt}{node.path}{checksum}")
        root = node.path.partition("/")[0]
        if root in _FIRST_TENSORS and not _is_in_code(node):
            self.contents[_FIRST_TENSORS[root]] += checksum
        elif node.is_data:
            self.contents[ROWS] += checksum
        else:
            self._count(node, node.label, checksum)

    def _add_generator(self, node: Node) -> None:
        generator = node.value
        state = _crc(str(list(map(self._text_of_leaf, marks.leaves(generator)))))
        if isinstance(generator, torch.Generator):  # it has a fixed seed unless it is given one
            self._count(node, node.label, state)
        elif _is_the_projects(node.owner.value):
            self.generators[node.label] += state

    def _add_value(self, node: Node, key: Any, item: Any) -> None:
        label = node.label_of(key)
        holder, is_own = re.split(r"[ .]", label)[-1], _is_the_projects(node.owner.value)
        name = key if isinstance(key, str) and not node.has_attributes else holder
        if _SHAPE_NO_RESULT.search(label) or is_secret_name(name) or is_secret_name(holder):
            return
        if is_own and {name, holder} & self._project.from_machine:
            return
        is_length = not is_own or (type(item) is int and item == self._epochs)
        if is_length and sources.counts_epochs(name) and not node.path.startswith("scheduler"):
            return
        checksum = _crc(f"{self._salt}{node.path}/{_name_of(key)}={self._text_of(node, item)}")
        if _FOLLOWS_THE_MACHINE.search(label) or (is_own and self._is_switch(name, holder, item)):
            self.circumstances[label] += checksum
        elif node.is_data and isinstance(node.was, list) and not _is_in_code(node):
            self.contents[ROWS] += checksum
        else:
            self._count(node, label, checksum)

    def _count(self, node: Node, label: str, checksum: int) -> None:
        self.values[label] += checksum
        if _is_in_code(node) or (_is_the_projects(node.owner.value) and not node.is_data):
            self.of_the_project.add(label)

    def _is_switch(self, name: str, holder: str, item: Any) -> bool:
        """Set from the environment, as where to stop or what to print, and used in no formula."""
        project = self._project
        is_given = type(item) in (int, str) and str(item) in self._variables
        is_outer = is_given or bool({name, holder} & project.from_environment)
        return is_outer and not {name, holder} & project.in_arithmetic

    def _text_of(self, node: Node, item: Any) -> str:
        kind = type(item)
        if issubclass(kind, str | PurePath) and node.is_data:
            return self._text_of_leaf(str(item)) + _sample_of_file(str(item))
        if kind is str:  # other text may be the name of a run, a host or a moment
            is_fixed = item in self._project.texts or not re.search(r"[\d/\\]", item)
            return item if is_fixed else "text"
        if kind in kinds.PLAIN or issubclass(kind, np.generic | Enum | range | torch.dtype):
            return str(item)
        if kind is FunctionType and item.__name__ == "<lambda>" and entries.is_project_code(item):
            constants = [it for it in item.__code__.co_consts if type(it) in kinds.PLAIN]
            return str((item.__code__.co_code, item.__code__.co_names, constants))
        is_named = issubclass(kind, type | FunctionType | BuiltinFunctionType)
        return str((item if is_named else kind).__name__)

    def _checksum_of_bulk(self, node: Node) -> int:
        leaves = list(marks.leaves(node.value))
        paths = [it for it in leaves[:: len(leaves) // _FILES_SAMPLED + 1] if type(it) is str]
        samples = map(_sample_of_file, paths if node.is_data else ())
        return _crc("\0".join([*map(self._text_of_leaf, leaves), *samples]))

    def _text_of_leaf(self, leaf: Any) -> str:
        """A job's scratch folder has another name each time."""
        if type(leaf) is str:
            return self._scratch.sub("", leaf)
        if isinstance(leaf, set | frozenset):
            return str(sorted(_name_of(it) for it in leaf))
        return str(marks.checksum(leaf) if marks.is_array(leaf) else leaf)


def _name_of(key: Any) -> str:
    return repr(key) if type(key) in kinds.PLAIN else type(key).__name__


def _sample_of_file(path: str) -> str:
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return f"{os.path.getsize(path)} {zlib.crc32(file.read(_BYTES_SAMPLED))}"
    return ""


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
