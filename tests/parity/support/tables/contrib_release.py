"""The release under test, and where it kept its contrib packages."""

import importlib

import catalyst

RELEASE = tuple(int(part) for part in catalyst.__version__.split("."))


def package(kind):
    """`criterion`, `modules`, `optimizers` or `schedulers`, or a module in one of them."""
    if RELEASE >= (21, 11):
        kind = kind.replace("criterion", "losses").replace("modules", "layers")
    elif RELEASE >= (20, 1, 3):
        kind = f"nn.{kind}"
    return importlib.import_module(f"catalyst.contrib.{kind}")
