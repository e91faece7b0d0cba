"""Corrects `reinitialize_after_pruning`, and has the default DynamicQuantizationCallback quantize
the epoch that it calls `best`.
"""

import copy
from types import SimpleNamespace

import tables.pruning_fix  # noqa: F401
from catalyst.callbacks import DynamicQuantizationCallback
from catalyst.utils import load_checkpoint, unpack_checkpoint

quantize = DynamicQuantizationCallback.on_stage_end


def quantize_the_best(self, runner):
    best = copy.deepcopy(runner.model)
    unpack_checkpoint(load_checkpoint(f"{runner.logdir}/checkpoints/best.pth"), model=best)
    quantize(self, SimpleNamespace(model=best, logdir=runner.logdir))


DynamicQuantizationCallback.on_stage_end = quantize_the_best
