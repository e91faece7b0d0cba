"""Placing a stage's components, and their checkpoints in 20.x's layout."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import torch

from bridge.base.distributed import get_nn_from_ddp_module, get_rank
from bridge.base.files import make_folder
from bridge.callbacks import packing
from bridge.errors import UsageError
from bridge.generations.v20.callback import CallbackNode
from bridge.generations.v20.release import quirks
from bridge.runtime.checkpoints import io as checkpoint_io
from bridge.runtime.host import DETACHED, Host
from bridge.runtime.legacy_scaling import scaling_from
from bridge.runtime.scaling import Scaling
from bridge.settings import run_settings
from bridge.utils.devices import get_device
from bridge.utils.misc import maybe_recursive_call

_StrPath = str | os.PathLike[str]


def distributed_cmd_run(
    worker_fn: Callable[..., Any], distributed: bool = True, *args: Any, **kwargs: Any
) -> None:
    """Call `worker_fn`. If `distributed`, the stages that it runs take a process for each GPU."""
    with run_settings.using(asks_for_ranks=distributed or run_settings.asks_for_ranks):
        worker_fn(*args, **kwargs)


def scaling_of(experiment: Any, device: torch.device) -> Scaling:
    asked = {"distributed": True} if run_settings.asks_for_ranks else {}
    return scaling_from(device, {**(experiment.distributed_params or {}), **asked})


def process_components(
    model: Any,
    criterion: Any = None,
    optimizer: Any = None,
    scheduler: Any = None,
    distributed_params: Mapping[str, Any] | None = None,
    device: Any = None,
) -> tuple[Any, Any, Any, Any, Any]:
    """Move the model to the device, and return the components followed by that device."""
    if model is None:
        raise UsageError("there is no model", fix="name one under `model_params`, or pass `model=`")
    device = get_device() if device is None else torch.device(device)
    return maybe_recursive_call(model, "to", device=device), criterion, optimizer, scheduler, device


def filter_callbacks_by_node(callbacks: Any) -> Any:
    """The callbacks that belong to this process."""
    if (rank := get_rank()) < 0:
        return callbacks.copy()
    elsewhere = CallbackNode.worker if rank == 0 else CallbackNode.master
    return type(callbacks)(
        (key, callback) for key, callback in callbacks.items() if callback.node != elsewhere
    )


def pack_checkpoint(
    model: Any = None,
    criterion: Any = None,
    optimizer: Any = None,
    scheduler: Any = None,
    **kwargs: Any,
) -> dict[str, Any]:
    """The state of each component, beside the other keyword arguments."""
    if isinstance(model, dict) and quirks().nests_model_weights:
        weights = {
            key: get_nn_from_ddp_module(member).state_dict() for key, member in model.items()
        }
        model, kwargs = None, {**kwargs, "model_state_dict": weights}
    return packing.pack_checkpoint(model, criterion, optimizer, scheduler, **kwargs)


unpack_checkpoint = packing.unpack_checkpoint


def save_checkpoint(
    checkpoint: Any,
    logdir: _StrPath,
    suffix: str,
    is_best: bool = False,
    is_last: bool = False,
    special_suffix: str = "",
    saver_fn: Callable[[Any, str], Any] = torch.save,
) -> str:
    """Write `{suffix}.pth`, and its copies `best` and `last` if asked. Returns its path."""
    copies = (
        name + special_suffix for name, wanted in (("best", is_best), ("last", is_last)) if wanted
    )
    paths = [f"{logdir}/{stem}.pth" for stem in (suffix, *copies)]
    host = DETACHED if saver_fn is torch.save else getattr(saver_fn, "__self__", None)
    if isinstance(host, Host):
        host.save(checkpoint, *paths)
    else:
        make_folder(logdir)
        for path in paths:
            saver_fn(checkpoint, path)
    return paths[0]


def load_checkpoint(filepath: _StrPath) -> Any:
    """Read a checkpoint onto the CPU."""
    return checkpoint_io.load_checkpoint(filepath)
