"""Placing a stage's components, and their checkpoints in 19.x's layout."""

import os
from collections.abc import Mapping
from typing import Any

from bridge.base.distributed import get_nn_from_ddp_module
from bridge.callbacks import packing
from bridge.errors import UsageError
from bridge.runtime.checkpoints import io as checkpoint_io
from bridge.runtime.host import DETACHED, Host
from bridge.utils.devices import get_device
from bridge.utils.misc import maybe_recursive_call

_StrPath = str | os.PathLike[str]


def process_components(
    model: Any,
    criterion: Any = None,
    optimizer: Any = None,
    scheduler: Any = None,
    distributed_params: Mapping[str, Any] | None = None,
    device: Any = None,
) -> tuple[Any, Any, Any, Any, Any]:
    """Move the model to the device, and return the components followed by that device.

    The Trainer applies `distributed_params`.
    """
    if model is None:
        raise UsageError("there is no model", fix="name one under `model_params`, or pass `model=`")
    device = get_device() if device is None else device
    return maybe_recursive_call(model, "to", device=device), criterion, optimizer, scheduler, device


def pack_checkpoint(
    model: Any = None,
    criterion: Any = None,
    optimizer: Any = None,
    scheduler: Any = None,
    **kwargs: Any,
) -> dict[str, Any]:
    """Unlike later releases, 19.x nests a dict of models inside `model_state_dict`."""
    weights = maybe_recursive_call(
        model, lambda member: get_nn_from_ddp_module(member).state_dict()
    )
    entries = {**kwargs, "model_state_dict": weights}
    return packing.pack_checkpoint(None, criterion, optimizer, scheduler, **entries)


unpack_checkpoint = packing.unpack_checkpoint


def save_checkpoint(
    checkpoint: Any,
    logdir: _StrPath,
    suffix: str,
    is_best: bool = False,
    is_last: bool = False,
    special_suffix: str = "",
) -> str:
    """Write `{suffix}.pth`, and its copies `best` and `last` if asked. Returns its path."""
    copies = [name for name, wanted in (("best", is_best), ("last", is_last)) if wanted]
    return save_with_copies(DETACHED, checkpoint, logdir, suffix, copies, special_suffix)


def save_checkpoint_into(
    logdir: _StrPath,
    checkpoint: Any,
    suffix: str = "",
    is_best: bool = False,
    is_last: bool = False,
) -> str:
    """`save_checkpoint` before 19.08.7."""
    return save_checkpoint(checkpoint, logdir, suffix, is_best, is_last)


def save_with_copies(
    host: Host, checkpoint: Any, folder: _StrPath, stem: str, copies: list[str], ending: str = ""
) -> str:
    names = stem, *(copy + ending for copy in copies)
    host.save(checkpoint, *(f"{folder}/{name}.pth" for name in names))
    return f"{folder}/{stem}.pth"


def load_checkpoint(filepath: _StrPath) -> Any:
    """Read a checkpoint onto the CPU."""
    return checkpoint_io.load_checkpoint(filepath)
