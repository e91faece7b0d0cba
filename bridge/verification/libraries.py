"""What is done to the libraries that both projects import, so that their runs compare."""

import ast
import contextlib
import functools
import importlib
import itertools
import linecache
import sys
from collections.abc import Iterable, Iterator
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

import lightning
import numpy as np

from bridge.compat.detection.code import read_project
from bridge.utils.seeding import set_global_seed

_SEED = 0
_EARLIER_NAMES = {"pytorch_lightning": "lightning.pytorch", "lightning_fabric": "lightning.fabric"}
_ALWAYS_IMPORTED = ("torch._dynamo", "torch.utils.tensorboard")
_HARMLESS = ("lightning", "pandas", "scipy", "sklearn", "torch", "torchmetrics", "torchvision")
"""Importing these writes no file, so it needs no scratch folder."""


def import_ahead(files: Iterable[Path]) -> None:
    """Import the large libraries that these files use once, and not in each run of each side."""
    for name in dict.fromkeys([*_ALWAYS_IMPORTED, *_modules_imported_by(files)]):
        if name.partition(".")[0] in _HARMLESS:
            with contextlib.suppress(Exception):  # the project's own import will report it
                importlib.import_module(name)


def _modules_imported_by(files: Iterable[Path]) -> Iterator[str]:
    for tree in read_project(files).values():
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module


def trust_cached_sources() -> None:
    """Each `torch.manual_seed` formats the stack, and would look up its files in the mirror."""
    linecache.checkcache = lambda filename=None: None


def seed_everything_alike() -> None:
    """For a project that does not seed itself, or its generators."""
    set_global_seed(_SEED)
    make_generator, seeds = np.random.default_rng, itertools.count(_SEED)

    @functools.wraps(make_generator)
    def seeded(seed: Any = None) -> np.random.Generator:
        return make_generator(next(seeds) if seed is None else seed)

    np.random.default_rng = seeded


def serve_earlier_names(notes: list[str]) -> None:
    """`pytorch_lightning` is a second copy of Lightning, whose Trainers would not be traced."""
    sys.meta_path.insert(0, _EarlierNames(notes))


class _EarlierNames(MetaPathFinder, Loader):
    def __init__(self, notes: list[str]) -> None:
        self._notes = notes

    def find_spec(self, fullname: str, path: Any, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if fullname.partition(".")[0] in _EARLIER_NAMES else None

    def exec_module(self, module: ModuleType) -> None:
        package, dot, rest = module.__name__.partition(".")
        served = _EARLIER_NAMES[package]
        sys.modules[module.__name__] = importlib.import_module(served + dot + rest)
        self._notes.append(f"`{package}` ran as `{served}` {lightning.__version__}")
