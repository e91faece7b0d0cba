"""Lets `reinitialize_after_pruning` reach the `_orig` from which a pruned tensor is rebuilt."""

from catalyst.utils import pruning


def reset_pruned_too(module):
    reset_weights_if_possible(module)
    for name, original in module.named_parameters(recurse=False):
        if name.endswith("_orig"):
            key = name[: -len("_orig")]
            original.data.copy_(getattr(module, key))
            getattr(module, key).data.mul_(getattr(module, key + "_mask"))


reset_weights_if_possible = pruning.reset_weights_if_possible
pruning.reset_weights_if_possible = reset_pruned_too
