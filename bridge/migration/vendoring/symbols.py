"""The top-level names of bridge's modules: where each is defined, and whether it may be copied."""

import functools
import importlib
import inspect
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import libcst as cst
import torch

from bridge.base.introspection import is_ours
from bridge.migration.code.project import module_name
from bridge.migration.code.scopes import Read, Scopes
from bridge.migration.code.source import Source
from bridge.migration.vendoring import stand_ins

_COPIED = re.compile(
    r"bridge\.(contrib|data|model_utils|generations(?!.*registry\.)|metrics(?!\.(pooling|formulas))"
    r"|utils(?!\.settings\.(?!IS_CUDA|NUM_CUDA))|base\.(distributed|introspection|numbers|extras|ranks\.utc_stamp)"
    r"|config\.(merging|parameters|files|reading)|callbacks\.(packing|state_loading)"
    r"|runtime\.checkpoints\.allowlist|migration\.vendoring\.stand_ins)\b"
)
_OF_THE_LOOP = re.compile(r"(Callback|Runner|Experiment|State|Engine|Logger|Registry|Trial)$")
_REGISTRY_MEMBERS = {"get_from_params", "_optimizers", "_registry"}


@dataclass(frozen=True, order=True)
class Symbol:
    """A definition of bridge's."""

    module: str
    name: str

    @property
    def path(self) -> str:
        return f"{self.module}.{self.name}"

    @property
    def value(self) -> Any:
        return getattr(importlib.import_module(self.module), self.name)

    @property
    def may_be_copied(self) -> bool:
        bases = filter(is_ours, getattr(self.value, "__mro__", ()))
        is_of_loop = any(_OF_THE_LOOP.search(base.__name__) for base in bases)
        return bool(_COPIED.match(self.path)) and not is_of_loop


@dataclass(frozen=True, order=True)
class Imported:
    """Another library's: `from module import member as name`, or without `member` the module."""

    module: str
    member: str
    name: str


_ALBUMENTATIONS = Imported("albumentations", "BasicTransform", "BasicTransform")


@functools.cache
def analysed(module: str) -> tuple[Source, Scopes]:
    source = Source.read(Path(inspect.getfile(importlib.import_module(module))))
    return source, Scopes(source)


def resolve(module: str, name: str) -> Symbol | Imported:
    """Through imports, aliases and stand-ins, and through subclasses that only add a registry."""
    if f"{module}.{name}" == "bridge.data.albumentations._BasicTransform":
        return _ALBUMENTATIONS
    value = getattr(importlib.import_module(module), name)
    while _only_adds_registry(value):
        value = value.__bases__[-1]
    own_name = getattr(value, "__qualname__", "")
    # A wrapper that `functools.wraps` has named after another function is not that function.
    if is_ours(value) and getattr(sys.modules[value.__module__], own_name, None) is value:
        path = f"{value.__module__}.{own_name}"
        return Symbol(*stand_ins.REPLACES.get(path, path).rsplit(".", 1))
    binding = analysed(module)[1].exported(name)[-1]
    if not binding.is_import:
        return Symbol(module, name)
    if isinstance(binding.statement, cst.Import):
        return Imported(binding.node.evaluated_name, "", name)
    origin, member = module_name(binding.statement), binding.node.evaluated_name
    if origin.startswith("bridge"):
        return resolve(origin, member)
    if origin.startswith("torch.optim.") and value is torch.optim.Optimizer:
        origin = "torch.optim"  # or it would be imported twice, under two names
    return Imported(origin, member, name)


def resolve_read(module: str, read: Read) -> tuple[Symbol | Imported, int]:
    """What a global name is, and after how many attributes, as in `inputs.as_columns`."""
    step = 0
    while inspect.ismodule(value := getattr(importlib.import_module(module), read.names[step])):
        if not value.__name__.startswith("bridge"):
            break
        module, step = value.__name__, step + 1
    return resolve(module, read.names[step]), step


def is_registry_mixin(kind: Any) -> bool:
    return inspect.isclass(kind) and kind.__name__.endswith("FindsRegistered")


def _only_adds_registry(kind: Any) -> bool:
    if not (inspect.isclass(kind) and kind.__module__.startswith("bridge.generations")):
        return False
    members = {name for name, member in vars(kind).items() if callable(member) or name[:2] != "__"}
    *mixins, base = kind.__bases__
    if "step" in members and inspect.unwrap(vars(kind)["step"]) is inspect.unwrap(
        getattr(base, "step", id)
    ):
        members.remove("step")  # torch wraps it on the class of each optimizer that is made
    is_thin = members <= _REGISTRY_MEMBERS and all(map(is_registry_mixin, mixins))
    return is_thin and is_ours(base) and base.__name__ == kind.__name__
