"""The data and the release that the tables of metrics by release share."""

import importlib

import catalyst
import torch

torch.manual_seed(3)
RELEASE = tuple(int(part) for part in catalyst.__version__.split("."))
ROWS, CLASSES = 22, 5
logits = torch.randn(ROWS, CLASSES)
labels = torch.arange(ROWS) * 3 % CLASSES
marks = (torch.rand(ROWS, CLASSES) < 0.4).float()
marks[2] = 0  # a row with nothing relevant
grades = marks * torch.randint(1, 4, marks.shape)
scores = logits.sigmoid()
saturated = logits * 40 + 20  # a sigmoid ties many of these
maps = torch.randn(ROWS, 3, 2, 4)
masks = (torch.rand(maps.shape) < 0.4).float()
maps[:, 2], masks[:, 2] = -3, 0  # with a threshold, a channel that is rightly empty
PARTS = [slice(0, 9), slice(9, 17), slice(17, ROWS)]


def during(first, last="99"):
    first, last = (tuple(map(int, it.split("."))) for it in (first, last))
    return first <= RELEASE <= last


def first_of(*modules):
    """The first of these modules of Catalyst that this release has."""
    for module in modules[:-1]:
        try:
            return importlib.import_module(f"catalyst.{module}")
        except ModuleNotFoundError:
            continue
    return importlib.import_module(f"catalyst.{modules[-1]}")


def named(values):
    """As a list, so that an extra name is a difference."""
    return [[name, float(values[name])] for name in sorted(values)]


def gap(left, right, power=1):
    return (left - 2 * right).abs().pow(power).mean()
