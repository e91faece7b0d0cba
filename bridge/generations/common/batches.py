"""Naming the members of a batch for a supervised runner."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn

from bridge.base.distributed import get_nn_from_ddp_module
from bridge.errors import UsageError
from bridge.notices import notify
from bridge.utils.tracing import Tracer


def is_bare(batch: Any) -> bool:
    """Whether it is the model's input itself. A structured array names its members."""
    return isinstance(batch, Tensor) or (isinstance(batch, np.ndarray) and not batch.dtype.names)


def name_members(batch: Any, input_key: Any, target_key: Any, model: Any) -> Any:
    """A tuple or a list as a dict: the inputs come first, then perhaps the target.

    Any other batch stays as it is, since users' hooks got it so.
    """
    if not isinstance(batch, (tuple, list)):
        return batch
    has_several_inputs = isinstance(input_key, (list, tuple))
    if len(batch) == 2 and not has_several_inputs:
        return {input_key: batch[0], target_key: batch[1]}
    keys = [*input_key] if has_several_inputs else [input_key]
    fields = getattr(batch, "_fields", ())
    if fields and (input_key is None or set(keys) <= set(fields)):
        return dict(zip(fields, batch, strict=True))
    members = batch
    if has_several_inputs and len(batch) in (1, 2):
        members = [*_spread(batch[0], keys), *batch[1:]]
    if input_key is not None and len(members) - len(keys) in (0, 1):
        return dict(zip([*keys, target_key], members, strict=False))
    if isinstance(input_key, str) and batch and not fields and _takes_one_input(model):
        notify(
            f"of a batch of more than two values the first is `{input_key}`, and none is taken "
            f"for `{target_key}`; to train or score on them, have the dataset give a dict"
        )
        return {input_key: batch[0]}
    raise UsageError(
        f"a batch of {len(batch)} values does not fit `{input_key}` and `{target_key}`",
        fix="have the dataset give a dict, or a value for each input key and then the target",
    )


def _spread(first: Any, keys: Sequence[str]) -> list[Any]:
    """Several inputs may come as one member."""
    if isinstance(first, Mapping) and set(keys) <= first.keys():
        return [first[key] for key in keys]
    are_inputs = isinstance(first, (tuple, list)) and len(first) == len(keys) > 1
    return list(first) if are_inputs and all(map(is_bare, first)) else [first]


def _takes_one_input(model: Any) -> bool:
    """Otherwise a further member may be meant for the model, as an attention mask is."""
    model = get_nn_from_ddp_module(model.model if isinstance(model, Tracer) else model)
    if not isinstance(model, nn.Module):
        return False
    try:
        parameters = list(inspect.signature(model.forward).parameters.values())
    except ValueError:  # TorchScript's methods have no signature
        return False
    return len(parameters) == 1 and parameters[0].kind is not inspect.Parameter.VAR_POSITIONAL
