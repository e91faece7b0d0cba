"""A training's fingerprint, by which a later process finds its state among the others."""

import os
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader

from bridge.base.secrets import is_secret_name
from bridge.runtime.components import as_one_module, members_of, optimizers_in
from bridge.runtime.continuing import checksums, entries, kinds, rows, sources
from bridge.runtime.continuing.settings import as_settings, changes_between
from bridge.runtime.continuing.snapshot import Node, Snapshot
from bridge.runtime.continuing.volatile import VolatileValues
from bridge.runtime.coordination import random_state
from bridge.runtime.stage import Stage

ROWS = "the data's rows"
FIRST_WEIGHTS = "the model's first weights"
_FIRST_TENSORS = {"model": FIRST_WEIGHTS, "optimizer": "the optimizer's first state"}
_COUNTERS = ("global_epoch_step", "global_epoch", "epoch_step", "epoch")
_IRRELEVANT = re.compile(r"[ ._](log_?dir|verbose)$", re.IGNORECASE)
_BOOKKEEPING = re.compile(r"\.(pin_memory|prefetch_factor|_\w+_hooks\w*|_version|_host)")
_VARIABLE_NAME = re.compile(r"[A-Z][A-Z0-9_]+")
_STORED_KEYS = {
    "settings": "settings",
    "values": "values",
    "generators": "generators",
    "environment": "circumstances",
    "project_values": "of_the_project",
    "changed_globals": "counting",
}


@dataclass
class Fingerprint:
    """All but `settings` hold checksums, by the labels that messages use."""

    settings: dict[str, str]
    """The stage, the model's shapes and first weights, the optimizers, and the data's rows."""
    values: dict[str, int] = field(default_factory=dict)
    """What callbacks, layers and loaders hold, and the globals that their code reads."""
    generators: dict[str, int] = field(default_factory=dict)
    """The first states of generators that may have had no seed."""
    environment: dict[str, int] = field(default_factory=dict)
    """Values that follow the job or the machine. They never tell two trainings apart."""
    project_values: list[str] = field(default_factory=list)
    """The labels of those `values` that the project's own code holds."""
    changed_globals: list[str] = field(default_factory=list)
    """The labels of the globals that training changes, as other folds may have done too."""
    source_names: dict[str, set[str]] = field(default_factory=dict)
    """How the source spells the project's values, by label. This is not stored."""

    def to_store(self) -> dict[str, Any]:
        return {key: getattr(self, name) for name, key in _STORED_KEYS.items()}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Fingerprint":
        return cls(**{name: stored[key] for name, key in _STORED_KEYS.items()})

    def differences(self, now: "Fingerprint", is_finished: bool, is_config: bool) -> list[str]:
        """What makes `now` another training. A config's stages are told apart by their names."""
        found = changes_between(self.settings, now.settings)
        free = self.project_values if is_config else () if is_finished else self.changed_globals
        found += [label for label in _differing(self.values, now.values) if label not in free]
        if is_finished and not is_config:
            found += _differing(self.generators, now.generators)
        return found

    def other_values(self, now: "Fingerprint") -> list[str]:
        """What differs although `now` is the same training."""
        found = _differing(self.environment | self.values, now.environment | now.values)
        return [label for label in found if label not in self.changed_globals]


def _differing(then: Mapping[str, int], now: Mapping[str, int]) -> list[str]:
    """A label that only one has is no difference: a newer torch may have other attributes."""
    return [label for label, checksum in then.items() if now.get(label, checksum) != checksum]


def take(stage: Stage, snapshot: Snapshot, world_size: int, logdir: str, salt: str) -> Fingerprint:
    builder = _FingerprintBuilder(stage, logdir, salt)
    for node in snapshot.by_path.values():
        try:
            builder.add(node)
        except Exception:  # an object of the user's, which must not end the training
            snapshot.unreadable.append(node.label)
    for loader in (stage.loaders or {}).values() if builder.rows.reads_a_store else ():
        builder.contents[ROWS] += _crc(rows.of_loaded_items(getattr(loader, "dataset", ())))
    if builder.project.computes_with_epochs:
        builder.values["the number of epochs, which the code computes with"] = stage.epochs_left
    settings = _layout_of(stage, world_size) | _settings_of(stage)
    settings |= {label: f"#{checksum}" for label, checksum in builder.contents.items()}
    builder.values["the random state"] = _crc(repr(random_state.capture()))
    builder.environment["the number of GPUs"] = torch.cuda.device_count()
    return Fingerprint(
        settings,
        dict(builder.values),
        dict(builder.generators),
        dict(builder.environment),
        sorted(builder.project_values),
        source_names=dict(builder.source_names),
    )


def _layout_of(stage: Stage, world_size: int) -> dict[str, str]:
    """What must be the same for a state to fit."""
    model = as_one_module(stage.model) or nn.Module()
    shapes = {
        f"the parameter `{name}`": "lazy"
        if nn.parameter.is_lazy(parameter)
        else str(list(parameter.shape))
        for name, parameter in model.named_parameters()
    }
    optimizers = [
        f"{type(optimizer).__name__} of {len(optimizer.param_groups)} groups"
        for optimizer in optimizers_in(stage.optimizer)
    ]
    return {
        "the number of processes": str(world_size),
        "the optimizer": ", ".join(optimizers) or "none",
        **shapes,
    }


def _settings_of(stage: Stage) -> dict[str, str]:
    counters = (getattr(stage.state, "__dict__", {}).get(name) for name in _COUNTERS)
    loaders = {
        name: {
            "batch_size": loader.batch_size,
            "drop_last": loader.drop_last,
            "sampler": loader.sampler,
        }
        for name, loader in (stage.loaders or {}).items()
        if isinstance(loader, DataLoader)
    }
    optimizers = [_numbers_in(optimizer.defaults) for optimizer in optimizers_in(stage.optimizer)]
    named = {
        "the stage": stage.title,
        "the first epoch": next((counter for counter in counters if isinstance(counter, int)), 0),
        "the criterion": members_of(getattr(stage.state, "criterion", None)),
        "the scheduler": members_of(stage.scheduler),
        "optimizer": optimizers,
        "loaders": loaders,
    }
    return as_settings(named)


def _numbers_in(values: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the options that are off, since each release of torch adds some."""
    return {
        name: value
        for name, value in values.items()
        if isinstance(value, int | float | tuple) and value
    }


def _crc(text: str) -> int:
    return zlib.crc32(text.encode("utf-8", "backslashreplace"))


class _FingerprintBuilder:
    """Sums of checksums, so that the order of a set or a dict of the same items does not count."""

    def __init__(self, stage: Stage, logdir: str, salt: str) -> None:
        self._epochs, self._logdir, self._salt = stage.epochs_left, os.path.normpath(logdir), salt
        self.project, self.rows = sources.of_project(), rows.Rows()
        self._volatile = VolatileValues(self.project)
        self.contents: Counter[str] = Counter()
        self.values: Counter[str] = Counter()
        self.generators: Counter[str] = Counter()
        self.environment: Counter[str] = Counter()
        self.project_values: set[str] = set()
        self.source_names: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, node: Node) -> None:
        value = node.value
        if "/loggers" in node.path or _is_left_by_earlier_training(node):
            return
        self.rows.reads_a_store |= node.is_data and rows.is_store(value)
        if isinstance(value, FunctionType) and node.is_namespace:
            self._add_environment_variables(value.__code__)
        if checksums.is_array(value) and node.initial is not None:
            self._add_content(node, self.rows.of_collection(value, node.initial[0]))
        elif node.is_opaque:
            self._add_content(node, self.rows.of_collection(value))
        elif isinstance(value, kinds.GENERATORS):
            self._add_generator(node)
        elif isinstance(node.initial, dict | list):
            items = (
                node.initial.items() if isinstance(node.initial, dict) else enumerate(node.initial)
            )
            for key, item in items:
                if not (
                    kinds.is_proxy(type(item))
                    or (node.has_attributes and _is_reset_at_start(node, key))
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
        state = checksums.deep_checksum(node.value)
        if isinstance(node.value, torch.Generator):  # it has a fixed seed unless it is given one
            self._count(node, node.label, state)
        elif _is_the_projects(node.owner):
            self.generators[node.label] += state

    def _add_value(self, node: Node, key: Any, item: Any) -> None:
        label, is_own = node.label_of(key), _is_the_projects(node.owner)
        holder = _as_in_source(node, label)
        name = key if isinstance(key, str) and not node.has_attributes else holder
        is_ignored = _IRRELEVANT.search(label) or _BOOKKEEPING.fullmatch(holder)
        if is_ignored or is_secret_name(name) or self._is_epoch_count(node, name, item):
            return
        if is_own and self._volatile.is_time_or_pid(name, item):
            return
        names = {name, holder}
        follows_machine = label.lower().endswith("workers") or (
            is_own and self._volatile.is_cpu_count(names, item)
        )
        follows_job = is_own and self._volatile.describes_the_job(names, item)
        is_job_text = follows_job and type(item) is str
        text = self._portable(item) if is_job_text else self._text_of(node, name, item)
        checksum = _crc(f"{self._salt}{node.path}/{_name_of(key)}={text}")
        if follows_machine:
            self.environment[label] += checksum
        elif follows_job:
            self.environment[label] += checksum
            self.source_names[label].add(name)
        elif node.is_data and isinstance(node.initial, list) and not _is_in_code(node):
            self.contents[ROWS] += checksum
        else:
            self._count(node, label, checksum, name)

    def _add_environment_variables(self, code: CodeType) -> None:
        """Those that a function reads as it runs, and that no attribute shows."""
        if {"environ", "getenv"} & {*code.co_names}:
            for name in (text for text in code.co_consts if isinstance(text, str)):
                if _VARIABLE_NAME.fullmatch(name) and not is_secret_name(name):
                    label, text = f"os.environ[{name}]", self._portable(os.environ.get(name, ""))
                    self.environment[label] = _crc(self._salt + text)
                    self.source_names[label].add(f".{name}")

    def _portable(self, text: str) -> str:
        """Without the logdir, which may be moved, and the job's scratch folder."""
        return self.rows.without_scratch(self._without_logdir(text))

    def _without_logdir(self, text: str) -> str:
        return text if self._logdir == "." else text.replace(self._logdir, "")

    def _is_epoch_count(self, node: Node, name: str, item: Any) -> bool:
        """The number of epochs may be raised, unless a schedule depends on it."""
        if not sources.names_epoch_count(name) or node.path.startswith("scheduler"):
            return False
        is_own = _is_in_code(node) or _is_the_projects(node.owner)
        if not is_own or name.startswith("._"):  # a project's runner inherits such attributes
            return True
        is_unused = name.lstrip(".") not in self.project.in_formulas
        return is_unused and type(item) is int and item == self._epochs

    def _count(self, node: Node, label: str, checksum: int, name: str = "") -> None:
        self.values[label] += checksum
        if _is_in_code(node) or (_is_the_projects(node.owner) and not node.is_data):
            self.project_values.add(label)
            self.source_names[label].add(name or _as_in_source(node, label))

    def _text_of(self, node: Node, name: str, item: Any) -> str:
        kind = type(item)
        if issubclass(kind, str | PurePath):
            if node.is_data and not _is_in_code(node):
                return self.rows.of_text(str(item))
            is_run_name = self._volatile.is_run_name(name, self._without_logdir(str(item)))
            return "a name" if is_run_name else self._portable(str(item))
        if kind in kinds.PLAIN or issubclass(kind, np.generic | Enum | range | torch.dtype):
            return str(item)
        if kind is FunctionType and item.__name__ == "<lambda>" and entries.is_project_code(item):
            constants = [
                constant for constant in item.__code__.co_consts if type(constant) in kinds.PLAIN
            ]
            return str((item.__code__.co_code, item.__code__.co_names, constants))
        is_named = issubclass(kind, type | FunctionType | BuiltinFunctionType)
        return str((item if is_named else kind).__name__)


def _as_in_source(node: Node, label: str) -> str:
    """The name of a variable, or that of an attribute after its dot."""
    is_variable = isinstance(node.owner.value, FunctionType | ModuleType | type)
    return ("" if is_variable else ".") + re.split(r"[ .]", label)[-1]


def _name_of(key: Any) -> str:
    return repr(key) if type(key) in kinds.PLAIN else type(key).__name__


def _is_the_projects(node: Node) -> bool:
    return node.is_namespace or entries.is_project_code(type(node.value))


def _holders(node: Node) -> Iterator[Node]:
    holder: Node | None = node
    while holder is not None:
        yield holder
        holder = holder.holder


def _is_in_code(node: Node) -> bool:
    return any(holder.is_namespace for holder in _holders(node))


def _is_reset_at_start(holder: Node, entry: Any) -> bool:
    """A reused runner or callback still holds the last fold's state, but only samplers use it."""
    return entries.is_state(holder.value, entry) and not holder.path.startswith("loaders")


def _is_left_by_earlier_training(node: Node) -> bool:
    entry_of = ((held.holder, held.label.partition(".")[2]) for held in _holders(node))
    return any(
        holder is not None and _is_reset_at_start(holder, entry) for holder, entry in entry_of
    )
