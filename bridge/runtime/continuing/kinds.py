"""Which objects hold a run's state, and which belong to the process."""

import functools
import logging
import random
import sys
import sysconfig
import weakref
from argparse import Namespace
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.data import DataLoader, Dataset, Sampler
from torch.utils.tensorboard import SummaryWriter

from bridge.utils.introspection import is_ours
from bridge.utils.unread import BatchValues

PLAIN = frozenset({type(None), bool, int, float, str, bytes})
MAPPINGS: dict[str, Any] = {
    it.__name__: it for it in (dict, OrderedDict, defaultdict, Counter, BatchValues)
}
COLLECTIONS: dict[str, Any] = {it.__name__: it for it in (list, set, deque)}
GENERATORS = (torch.Generator, random.Random, np.random.RandomState, np.random.Generator)
COUNTING_ITERATORS = frozenset(type(iter(it)) for it in ([0], (0,), range(1)))
TORCHS_PARTS = (nn.Module, Optimizer, LRScheduler)

_OPEN_BASES = (*TORCHS_PARTS, DataLoader, Dataset, Sampler, SimpleNamespace, Namespace)
_OPEN_PACKAGES = (
    *("torch.nn.", "torch.optim.", "torch.distributions."),
    *("albumentations.", "imgaug.", "monai.", "torchvision."),  # transforms have own generators
)
_LIBRARY_FOLDERS = tuple({sysconfig.get_path(it) for it in ("stdlib", "purelib", "platlib")})


def _cached(test: Callable[[type], bool]) -> Callable[[type], bool]:
    return functools.lru_cache(maxsize=4096)(test)


def _is_from_a_library(thing: Any) -> bool:
    name = str(getattr(thing, "__module__", None) or "builtins")
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    is_installed = file.startswith(_LIBRARY_FOLDERS) or "-packages" in file
    return name != "__main__" and (is_installed or name.split(".")[0] in sys.stdlib_module_names)


@_cached
def is_proxy(kind: type) -> bool:
    """Even `isinstance` would ask the object behind it, which may be gone, or not made yet."""
    return kind in weakref.ProxyTypes or any("__class__" in vars(it) for it in kind.__mro__[:-1])


@functools.lru_cache(maxsize=4096)
def slots_of(kind: type) -> dict[str, MemberDescriptorType]:
    members = (vars(it).items() for it in reversed(kind.__mro__) if "__slots__" in vars(it))
    return {name: it for each in members for name, it in each if type(it) is MemberDescriptorType}


@_cached
def has_attributes(kind: type) -> bool:
    return bool(kind.__dictoffset__ or slots_of(kind))


@_cached
def is_output(kind: type) -> bool:
    """A connection to a log or a service, which each process opens for itself."""
    module = str(kind.__module__)
    is_tracker = is_ours(kind) and "trackers" in module.split(".")
    stands_in = module.startswith("lightning.") and "Dummy" in kind.__name__
    return is_tracker or stands_in or issubclass(kind, SummaryWriter | logging.Logger)


@_cached
def is_open(kind: type) -> bool:
    """Whether an instance's attributes are its state, to be saved and put back one by one."""
    module = str(kind.__module__)
    if is_output(kind) or issubclass(kind, type | BaseException | torch.jit.ScriptModule):
        return False
    if module.startswith("bridge.runtime."):  # it belongs to one Trainer
        return module == "bridge.runtime.tables"
    if issubclass(kind, _OPEN_BASES) or module.startswith(_OPEN_PACKAGES):
        return True
    return any(map(is_ours, kind.__mro__)) or not _is_from_a_library(kind)


def can_be_named(thing: Any) -> bool:
    """Whether a state may refer to a class or function by its name."""
    module = f"{getattr(thing, '__module__', '')}."
    if is_ours(thing) or module.startswith("torch.") or not _is_from_a_library(thing):
        return True
    return thing in (*PLAIN, list, dict, set) or (isinstance(thing, type) and is_open(thing))


@_cached
def builds_on_ours(kind: type) -> bool:
    """Whether it inherits attributes from a runner or a built-in, not just the empty hooks."""
    return any(is_ours(it) and not it.__module__.endswith(".callback") for it in kind.__mro__)


@_cached
def has_state_dict(kind: type) -> bool:
    """Torch's parts are left out, since their attributes say more."""
    methods = [getattr(kind, name, None) for name in ("state_dict", "load_state_dict")]
    return all(map(callable, methods)) and not issubclass(kind, TORCHS_PARTS)
