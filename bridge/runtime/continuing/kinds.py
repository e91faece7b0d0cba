"""Classifying objects: which hold training state, and which are connections of this process."""

import contextlib
import enum
import functools
import io
import logging
import queue
import random
import weakref
from argparse import Namespace
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from pathlib import PurePath
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.data import DataLoader, Dataset, Sampler
from torch.utils.tensorboard import SummaryWriter

from bridge.base.introspection import is_ours
from bridge.base.state import Stateful
from bridge.runtime.continuing.sources import is_library_module

PLAIN = frozenset({type(None), bool, int, float, str, bytes})
MAPPINGS: dict[str, Any] = {
    kind.__name__: kind for kind in (dict, OrderedDict, defaultdict, Counter)
}
COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (list, set, deque)}
GENERATORS = (torch.Generator, random.Random, np.random.RandomState, np.random.Generator)
SIZED_ITERATORS = frozenset(type(iter(sample)) for sample in ([0], (0,), range(1)))
TORCH_COMPONENTS = (nn.Module, Optimizer, LRScheduler)
BUFFERS = (io.StringIO, io.BytesIO)

_STATEFUL_BASES = (
    *TORCH_COMPONENTS,
    DataLoader,
    Dataset,
    Sampler,
    SimpleNamespace,
    Namespace,
    queue.Queue,
)
_STATEFUL_PACKAGES = (
    *("torch.nn.", "torch.optim.", "torch.distributions."),
    *("albumentations.", "imgaug.", "monai.", "torchvision."),  # transforms have own generators
)
_NEVER_BY_ATTRIBUTES = (
    *(type, BaseException, torch.jit.ScriptModule, enum.Enum, PurePath),
    *(FunctionType, MethodType, ModuleType, functools.partial),
)
_CONNECTION_PACKAGES = tuple(
    f"{package}."
    for package in """
    _thread threading multiprocessing concurrent asyncio subprocess socket ssl sqlite3 logging os
    tempfile weakref typing re argparse csv zipfile tarfile mmap requests urllib3 httpx botocore
    tqdm rich IPython ipywidgets matplotlib plotly PIL h5py lmdb zarr fsspec pyarrow datasets loguru
    lightning pytorch_lightning tensorboard tensorboardX wandb mlflow comet_ml neptune clearml aim
    sacred visdom optuna ray torch.profiler torch.autograd torch.distributed torch.cuda.streams
    torch.utils.hooks torch._dynamo boto3
    """.split()  # noqa: SIM905
)


def _cached(test: Callable[[type], bool]) -> Callable[[type], bool]:
    return functools.lru_cache(maxsize=4096)(test)


def is_from_a_library(thing: Any) -> bool:
    return is_library_module(str(getattr(thing, "__module__", None) or "builtins"))


@_cached
def is_proxy(kind: type) -> bool:
    """A proxy is never touched: even `isinstance` would reach its target, which may be gone."""
    return kind in weakref.ProxyTypes or any(
        "__class__" in vars(base) for base in kind.__mro__[:-1]
    )


@functools.lru_cache(maxsize=4096)
def slots_of(kind: type) -> dict[str, MemberDescriptorType]:
    members = (vars(base).items() for base in reversed(kind.__mro__) if "__slots__" in vars(base))
    return {
        name: member
        for attributes in members
        for name, member in attributes
        if type(member) is MemberDescriptorType
    }


@_cached
def has_attributes(kind: type) -> bool:
    return bool(kind.__dictoffset__ or slots_of(kind))


def attributes_of(thing: Any) -> dict[str, Any]:
    attributes = dict(vars(thing)) if type(thing).__dictoffset__ else {}
    for name, slot in slots_of(type(thing)).items():  # type: ignore[arg-type]
        with contextlib.suppress(AttributeError):  # it is empty
            attributes[name] = slot.__get__(thing)
    if isinstance(thing, Optimizer):
        attributes.pop("step", None)  # schedulers and each Trainer put their own in its place
    return attributes


@_cached
def is_connection(kind: type) -> bool:
    """A connection to a log, a store or another process, which each process opens for itself."""
    module = f"{kind.__module__}."
    if issubclass(kind, SummaryWriter | logging.Logger) or (
        is_ours(kind) and ".trackers." in module
    ):
        return True
    return module.startswith(_CONNECTION_PACKAGES) and not issubclass(kind, _STATEFUL_BASES)


@_cached
def is_saved_by_attributes(kind: type) -> bool:
    """Whether an instance's attributes are its state, to be saved and put back one by one."""
    module = str(kind.__module__)
    if is_connection(kind) or issubclass(kind, _NEVER_BY_ATTRIBUTES) or not has_attributes(kind):
        return False
    if module.startswith("bridge.runtime."):  # these belong to one Trainer
        return module == "bridge.runtime.loggers.tables"
    if issubclass(kind, _STATEFUL_BASES) or module.startswith(_STATEFUL_PACKAGES):
        return True
    return any(map(is_ours, kind.__mro__)) or not is_from_a_library(kind)


@_cached
def is_pure_python_class(kind: type) -> bool:
    """A library's class without compiled state, such as a scikit-learn estimator."""
    is_excluded = (
        is_ours(kind) or is_connection(kind) or issubclass(kind, (*_NEVER_BY_ATTRIBUTES, io.IOBase))
    )
    is_native = any("__new__" in vars(base) for base in kind.__mro__[:-1])
    return has_attributes(kind) and not (is_excluded or is_native or hasattr(kind, "__next__"))


def has_state_in_attributes(thing: Any) -> bool:
    kind = type(thing)
    if isinstance(thing, GENERATORS):
        return False
    return is_saved_by_attributes(kind) or (
        is_pure_python_class(kind) and not holds_a_connection(thing)
    )


def holds_a_connection(thing: Any, depth: int = 3) -> bool:
    """A library's object that holds a lock, a socket or a file is a client of something."""
    kind = type(thing)
    if is_connection(kind) or issubclass(kind, io.IOBase):
        return kind.__module__ not in ("re", "typing", "logging") and kind not in BUFFERS
    if not (depth and is_pure_python_class(kind)) or is_saved_by_attributes(kind):
        return False
    return any(holds_a_connection(value, depth - 1) for value in attributes_of(thing).values())


def can_be_named(thing: Any) -> bool:
    """Whether a state may refer to a class or function by its name."""
    module = f"{getattr(thing, '__module__', '')}."
    if is_ours(thing) or module.startswith(("torch.", "numpy.")) or not is_from_a_library(thing):
        return True
    is_numerical = module.startswith(("pandas.", "scipy.", "sklearn."))
    is_class = isinstance(thing, type) and (
        is_numerical or is_saved_by_attributes(thing) or is_pure_python_class(thing)
    )
    is_container = isinstance(thing, type) and issubclass(thing, dict | list)
    return is_class or is_container or thing in (*PLAIN, set)


@_cached
def has_own_state_dict(kind: type) -> bool:
    """A user's own pair of methods. Torch's classes are saved by attributes, which hold more."""
    methods = [getattr(kind, name, None) for name in ("state_dict", "load_state_dict")]
    is_inherited = Stateful.state_dict in methods or Stateful.load_state_dict in methods
    return all(map(callable, methods)) and not (is_inherited or issubclass(kind, TORCH_COMPONENTS))


def is_trial(kind: type) -> bool:
    """Optuna's pruners judge later trials by what this one has reported."""
    return kind.__name__ == "Trial" and str(kind.__module__).startswith("optuna.")


def generator_state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return None if isinstance(generator, random.SystemRandom) else generator.getstate()
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.get_state()


def set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif state is not None:
        (generator.setstate if isinstance(generator, random.Random) else generator.set_state)(state)
