"""Lets `reinitialize_after_pruning` reach the `_orig` from which a pruned tensor is rebuilt,
and has the default DynamicQuantizationCallback quantize the epoch that it calls `best`.
"""

import copy
from types import SimpleNamespace

from catalyst.callbacks import DynamicQuantizationCallback
from catalyst.utils import load_checkpoint, pruning, unpack_checkpoint


def reset_pruned_too(module):
    reset_weights_if_possible(module)
    for name, original in module.named_parameters(recurse=False):
        if name.endswith("_orig"):
            key = name[: -len("_orig")]
            original.data.copy_(getattr(module, key))
            getattr(module, key).data.mul_(getattr(module, key + "_mask"))


reset_weights_if_possible = pruning.reset_weights_if_possible
pruning.reset_weights_if_possible = reset_pruned_too
quantize = DynamicQuantizationCallback.on_stage_end


def quantize_the_best(self, runner):
    best = copy.deepcopy(runner.model)
    unpack_checkpoint(load_checkpoint(f"{runner.logdir}/checkpoints/best.pth"), model=best)
    quantize(self, SimpleNamespace(model=best, logdir=runner.logdir))


DynamicQuantizationCallback.on_stage_end = quantize_the_best
