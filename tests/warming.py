"""Work that every process of the tests would repeat, done once. None of it changes a result."""

import functools
import gc
import importlib.machinery
import types
import weakref
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "bridge"
LIBRARIES = [
    "lightning",
    "torch._dynamo",
    "torch.utils.tensorboard",
    "tensorboard.backend.event_processing.event_accumulator",
    "lightning.pytorch.cli",
    "docstring_parser",
    "typeshed_client",
    "attrs",
    "pytest",
]


def seed_without_tracebacks():
    """On every seeding, torch formats the stack for each device, in case it fails to start."""
    import torch

    if torch.accelerator.current_accelerator() is None:  # asks the build, not the driver
        for device in (torch.cuda, torch.xpu, torch.mtia):
            device.traceback = types.SimpleNamespace(format_stack=list)


def look_for_plugins_once():
    """Each Trainer reads the entry points of every installed distribution."""
    from lightning.fabric.utilities import registry

    registry.entry_points = functools.cache(registry.entry_points)
    registry.entry_points(group="lightning.pytorch.callbacks_factory")


def _read_bridges_code():
    """Only read: each fork still runs the modules that it imports, in its own order."""
    loader = importlib.machinery.SourceFileLoader
    read = loader.get_code
    code = {path: read(loader("", path), "") for path in map(str, PACKAGE.rglob("*.py"))}
    loader.get_code = lambda self, name: code.get(self.path) or read(self, name)


def _fill_the_parsers_caches():
    import docstring_parser
    from lightning.pytorch import Trainer
    from lightning.pytorch.cli import LightningArgumentParser

    docstring_parser.parse = functools.cache(docstring_parser.parse)
    LightningArgumentParser().add_lightning_class_args(Trainer, "trainer")


def prepare_for_forks():
    gc.disable()
    for module in LIBRARIES:
        __import__(module)
    seed_without_tracebacks()
    look_for_plugins_once()
    _read_bridges_code()
    _fill_the_parsers_caches()
    for it in gc.get_objects():
        if type(it) is weakref.finalize:
            it.atexit = False  # these unregister torch's operators
    gc.freeze()
    gc.enable()
