"""What the environment says about a distributed run, and about the libraries for one."""

import os
import random
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import torch
from lightning.pytorch.plugins.environments import SLURMEnvironment

from bridge.base.distributed import all_gather, get_rank
from bridge.base.extras import is_installed
from bridge.utils.devices import get_available_gpus

_LOWEST_PORT, _PORTS = 50_000, 10_000


def check_torch_distributed_initialized() -> bool:
    return get_rank() >= 0


def check_slurm_available() -> bool:
    return {"SLURM_JOB_NUM_NODES", "SLURM_NODEID"} <= os.environ.keys()


def check_apex_available() -> bool:
    return os.environ.get("USE_APEX", "1") == "1" and is_installed("apex")


def check_amp_available() -> bool:
    """Return True, since every PyTorch that bridge supports has AMP."""
    return True


def get_distributed_mean(value: Any) -> Any:
    """Return a number's mean over the ranks; in a single process, the value as it is."""
    if get_rank() < 0:
        return value
    return torch.tensor(all_gather(float(value))).mean().item()


def ddp_sync_run(function: Callable[[], Any]) -> None:
    """Call a function on rank 0, and only then on the others, as for a download."""
    if get_rank() > 0:
        torch.distributed.barrier()
    function()
    if get_rank() == 0:
        torch.distributed.barrier()


def get_slurm_nodes() -> tuple[int, int, str]:
    """Return this node's index, the number of nodes, and the first one's name."""
    first = SLURMEnvironment.resolve_root_node_address(os.environ["SLURM_JOB_NODELIST"])
    return int(os.environ["SLURM_NODEID"]), int(os.environ["SLURM_JOB_NUM_NODES"]), first


def get_slurm_params() -> tuple[int, int, str, str]:
    """Return `get_slurm_nodes`, and a port that follows from the job's number."""
    return *get_slurm_nodes(), str(_LOWEST_PORT + int(os.environ["SLURM_JOB_ID"]) % _PORTS)


def _number(variable: str) -> int | None:
    return int(text) if (text := os.environ.get(variable)) else None


def describe_ranks(port: str) -> OrderedDict[str, Any]:
    """Return the ranks and the master's address, which is also set in the environment if absent."""
    alone = (0, 1, "127.0.0.1", port)
    node, nodes, address, port = get_slurm_params() if check_slurm_available() else alone
    gpus = torch.cuda.device_count()
    return OrderedDict(
        local_rank=_number("LOCAL_RANK"),
        start_rank=node * gpus,
        rank=_number("RANK"),
        world_size=int(os.environ.get("WORLD_SIZE", nodes * gpus)),
        master_addr=os.environ.setdefault("MASTER_ADDR", address),
        master_port=os.environ.setdefault("MASTER_PORT", port),
    )


def get_distributed_params() -> OrderedDict[str, Any]:
    """Return `describe_ranks`. Each call draws a port from `random`, even if it is not used."""
    return describe_ranks(str(random.randint(_LOWEST_PORT, _LOWEST_PORT + _PORTS)))


def get_distributed_env(
    local_rank: int, rank: int, world_size: int, use_cuda_visible_devices: bool = True
) -> dict[str, str]:
    """Return the environment for a worker, which by default sees its own GPU alone."""
    own: dict[str, Any] = {"RANK": rank, "WORLD_SIZE": world_size, "LOCAL_RANK": local_rank}
    if use_cuda_visible_devices:
        own.update(LOCAL_RANK=0, CUDA_VISIBLE_DEVICES=get_available_gpus()[local_rank])
    return {**os.environ, **{name: str(value) for name, value in own.items()}}
