"""The new project's `requirements.txt`."""

import contextlib
import importlib.metadata
import posixpath
import sys
from collections.abc import Iterator, Mapping

import lightning
from packaging.version import Version

from bridge.libraries.removals import REMOVALS
from bridge.migration.vendoring import added_requirements

_TRACKERS = {"WandbLogger": "wandb", "MLFlowLogger": "mlflow", "CometLogger": "comet-ml"}
_TRACKERS |= {"save_onnx": "onnx"}


def requirements(libraries: list[str], files: Mapping[str, bytes], named: str) -> bytes:
    """`named` is the text in which the Trainer's loggers are named."""
    minor = ".".join(lightning.__version__.split(".")[:2])
    needed = {f"lightning~={minor}.0", "tensorboard", "torch", "torchmetrics", "numpy", *libraries}
    needed |= set(added_requirements(files))
    needed |= {library for logger, library in _TRACKERS.items() if logger in named}
    if "albumentations_seed.py" in map(posixpath.basename, files):
        needed.add("albumentations")
    for name, version in _old_versions():
        spellings = {one for one in needed if one.lower() == name}
        if spellings or name in sys.modules:
            needed = needed - spellings | {f"{name}=={version}"}
    return "".join(f"{name}\n" for name in sorted(needed - {"lightning"}, key=str.lower)).encode()


def _old_versions() -> Iterator[tuple[str, str]]:
    """Those installed of libraries that have since moved, whose latest would train otherwise."""
    for pin in {pin for removal in REMOVALS for pin in (removal.requirements or "").split()}:
        name, _, advised = pin.partition("==")
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            installed = importlib.metadata.version(name)
            if Version(installed).major <= Version(advised).major:
                yield name, installed
