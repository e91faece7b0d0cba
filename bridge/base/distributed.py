"""Ranks, collectives and parallel wrappers. All of it also works in a single process."""

from typing import Any

from torch import Tensor, nn
from torch import distributed as dist

from bridge.errors import UsageError
from bridge.settings import run_settings


def _in_group() -> bool:
    return dist.is_available() and dist.is_initialized() and not run_settings.is_apart_from_ranks


def is_wrapped_with_ddp(model: Any) -> bool:
    return isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel)


def get_nn_from_ddp_module(model: Any) -> Any:
    """Return the model inside a parallel wrapper, or the model itself."""
    return model.module if is_wrapped_with_ddp(model) else model


def get_backend() -> str | None:
    return "ddp" if _in_group() else None


def get_rank() -> int:
    """Return this process's rank; -1 outside a distributed run."""
    return dist.get_rank() if _in_group() else -1


def get_world_size() -> int:
    return dist.get_world_size() if _in_group() else 1


def sum_reduce(tensor: Tensor) -> Tensor:
    total = tensor.clone()
    if _in_group():
        dist.all_reduce(total)
    return total


def mean_reduce(tensor: Tensor, world_size: int) -> Tensor:
    return sum_reduce(tensor) / world_size


def all_gather(data: Any) -> list[Any]:
    """Return each rank's picklable `data`, in the order of the ranks."""
    gathered = [data] * get_world_size()
    if len(gathered) > 1:
        dist.all_gather_object(gathered, data)
    return gathered


def ddp_reduce(tensor: Tensor, mode: str, world_size: int) -> Any:
    """Return the `"sum"` or `"mean"` over the ranks, or a list of `"all"` their tensors."""
    match mode:
        case "sum":
            return sum_reduce(tensor)
        case "mean":
            return mean_reduce(tensor, world_size)
        case "all":
            return all_gather(tensor)
    raise UsageError(f"mode must be 'sum', 'mean' or 'all', not {mode!r}")
