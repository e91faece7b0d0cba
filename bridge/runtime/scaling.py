"""What a project's old settings ask of the hardware, and the Trainer arguments that give it."""

import enum
import os
from dataclasses import dataclass
from typing import Any

import torch
from lightning.pytorch.strategies import SingleDeviceStrategy

from bridge.base.ranks import launched_world_size
from bridge.errors import BridgeError
from bridge.notices import notify
from bridge.runtime.coordination import processes
from bridge.settings import run_settings


class BatchMode(enum.Enum):
    """What a loader's batch is to several ranks."""

    PER_RANK = enum.auto()
    """Each rank takes other batches, whole."""

    SPLIT = enum.auto()
    """Each rank takes a part of every batch."""

    REPLICATED = enum.auto()
    """Each rank runs all of every batch, and so computes what one process would."""


@dataclass(frozen=True)
class Scaling:
    """The defaults are Catalyst's where nothing is set: full precision, and every GPU."""

    device: torch.device
    precision: str | None = None
    """`"16-mixed"` or `"bf16-mixed"`. Like `distributed`, it is ignored on a CPU."""

    distributed: bool = False
    """A process for each GPU, each with a whole batch."""

    processes: int | None = None
    """A number of processes that is meant on a CPU too."""

    data_parallel: bool | None = None
    """One process drives all GPUs. None: only if no option of the Trainer picks devices."""

    splits_batches: bool = False
    """Ranks take parts of one batch, as with Accelerate's `split_batches`."""

    backend: str | None = None
    """That of the ranks' process group."""

    sync_batchnorm: bool = False
    needs_gpu: str | None = None
    """The name of an engine that could not run without one."""

    sharded_engine: str | None = None
    """The name of an engine that sharded the model or the optimizer."""

    @property
    def asks_for_ranks(self) -> bool:
        return self.distributed or bool(self.processes)

    def batch_mode(self, options: dict[str, Any] | None = None) -> BatchMode:
        """`options` are those of our own Trainer, and None under the user's."""
        if self.data_parallel:  # its criterion and its callbacks must see whole batches
            return BatchMode.REPLICATED
        if self.splits_batches:
            return BatchMode.SPLIT
        is_asked = self.asks_for_ranks or not processes.are_ours()
        if options is None or is_asked or options.keys() & {"devices", "num_nodes"}:
            return BatchMode.PER_RANK
        # Without a strategy, ranks are only left from an earlier training.
        return BatchMode.SPLIT if _names_parallel_strategy(options) else BatchMode.REPLICATED


def distributed_request(
    engine: type, world_size: int | None, on_this_node: int | None, group: dict[str, Any]
) -> dict[str, Any]:
    """The fields of `Scaling` for a distributed engine's arguments."""
    world_size = world_size or group.get("world_size")
    if on_this_node and world_size and world_size != on_this_node and launched_world_size() == 1:
        raise BridgeError(
            f"{engine.__name__} names other nodes, which it cannot reach by itself",
            fix="start each node by torchrun or srun",
        )
    can_run = torch.cuda.is_available() or group.get("backend") == "gloo"
    count = (on_this_node or world_size) if can_run else None
    return {
        "distributed": True,
        "processes": count,
        "backend": group.get("backend"),
        "needs_gpu": None if can_run else engine.__name__,
    }


def trainer_arguments(scaling: Scaling, options: dict[str, Any]) -> dict[str, Any]:
    """The accelerator, devices and precision. The user's `options` win."""
    accelerator = options.get("accelerator", scaling.device.type)
    if accelerator == "auto":  # Lightning would take a Mac's GPU, which Catalyst never did
        accelerator = "cuda" if torch.cuda.is_available() else "cpu"
    on_cpu = not uses_gpus(accelerator)
    arguments: dict[str, Any] = {"devices": 1}
    if launched_world_size() > 1:
        on_this_node = int(os.environ.get("LOCAL_WORLD_SIZE", launched_world_size()))
        arguments.update(devices=on_this_node, num_nodes=launched_world_size() // on_this_node)
    elif "devices" not in options:
        arguments["devices"] = _count_processes(scaling, options, on_cpu)
    if scaling.precision and not on_cpu:
        arguments["precision"] = scaling.precision
    elif scaling.precision and "precision" not in options:
        notify("mixed precision is ignored on a CPU; --trainer.precision bf16-mixed asks for it")
    arguments |= options | {"accelerator": accelerator}
    is_alone = launched_world_size() == 1 and arguments.get("num_nodes", 1) == 1
    if is_alone and arguments["devices"] == 1 and _is_cuda(accelerator):
        arguments["devices"] = [_first_gpu(scaling)]
    return arguments


def data_parallel_devices(scaling: Scaling, options: dict[str, Any]) -> list[int]:
    """The GPUs that one process drives through `nn.DataParallel`, if any. The first gathers."""
    accelerator = options.get("accelerator", scaling.device.type)
    is_chosen = scaling.asks_for_ranks or "devices" in options or _names_parallel_strategy(options)
    if is_chosen or scaling.data_parallel is False or not _is_cuda(accelerator):
        return []
    first, gpus = _first_gpu(scaling), torch.cuda.device_count()
    if scaling.data_parallel is None and (gpus == 1 or first or scaling.device.index is not None):
        return []
    if run_settings.compiles:
        notify("--compile trains on one GPU, not through DataParallel; --trainer.devices N takes N")
        return []
    return [first, *(index for index in range(gpus) if index != first)]


def uses_gpus(accelerator: Any) -> bool:
    return accelerator != "cpu" and (accelerator != "auto" or torch.cuda.is_available())


def _is_cuda(accelerator: Any) -> bool:
    return accelerator in ("cuda", "gpu", "auto") and torch.cuda.is_available()


def _first_gpu(scaling: Scaling) -> int:
    """`torch.cuda.set_device` counts, as it does for `.to("cuda")`."""
    index = scaling.device.index if scaling.device.type == "cuda" else None
    return torch.cuda.current_device() if index is None else index


def _names_parallel_strategy(options: dict[str, Any]) -> bool:
    strategy = options.get("strategy", "auto")
    return strategy != "auto" and not isinstance(strategy, SingleDeviceStrategy)


def _count_processes(scaling: Scaling, options: dict[str, Any], on_cpu: bool) -> int:
    if scaling.processes:
        return scaling.processes
    if on_cpu:
        how = "--trainer.accelerator cpu --trainer.devices 2 asks for processes on a CPU"
        if scaling.needs_gpu:
            raise BridgeError(f"{scaling.needs_gpu} needs a GPU, and there is none", fix=how)
        if scaling.distributed:
            notify(f"distributed training is ignored without a GPU; {how}")
        return 1
    is_asked = scaling.distributed or _names_parallel_strategy(options) or "num_nodes" in options
    return max(torch.cuda.device_count(), 1) if is_asked else 1


def count_devices(accelerator: Any, devices: Any) -> int:
    """The number of processes on this node for a Trainer's `devices`."""
    if isinstance(devices, str) and "," in devices:
        devices = [device for device in devices.split(",") if device.strip()]
    if isinstance(devices, list | tuple):
        return len(devices)
    if str(devices) in ("auto", "-1"):
        return max(torch.cuda.device_count(), 1) if uses_gpus(accelerator) else 1
    return int(devices) if str(devices).isdigit() else 1  # Lightning explains what is wrong
