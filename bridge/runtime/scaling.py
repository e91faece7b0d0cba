"""What a project's old settings ask of the hardware, and the Trainer arguments that give it."""

import os
from dataclasses import dataclass
from typing import Any

import torch
from lightning.pytorch.strategies import DDPStrategy

from bridge.errors import BridgeError
from bridge.notices import notify
from bridge.runtime import processes
from bridge.utils.ranks import launched_world_size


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
    """A batch is split among the GPUs. None: only if no option of the Trainer picks devices."""

    sync_batchnorm: bool = False
    needs_gpu: str | None = None
    """The name of an engine that could not run without one."""

    sharded_engine: str | None = None
    """The name of an engine that sharded the model or the optimizer."""

    def splits_batches(self, options: dict[str, Any]) -> bool:
        if self.data_parallel is not None:
            return self.data_parallel
        chosen = self.distributed or self.processes or "devices" in options
        on_gpus = uses_gpus(options.get("accelerator", self.device.type))
        return on_gpus and not chosen and processes.are_ours() and torch.cuda.device_count() > 1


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
        "needs_gpu": None if can_run else engine.__name__,
    }


class ReplicaStrategy(DDPStrategy):
    """DDP's processes and group without its wrapper; `Replicas` averages the gradients."""

    def configure_ddp(self) -> None:
        """Leave the module as it is."""


def trainer_arguments(scaling: Scaling, options: dict[str, Any]) -> dict[str, Any]:
    """The accelerator, devices and precision. The user's `options` win."""
    accelerator = options.get("accelerator", scaling.device.type)
    on_cpu = not uses_gpus(accelerator)
    arguments: dict[str, Any] = {"accelerator": accelerator, "devices": 1}
    if launched_world_size() > 1:
        on_this_node = int(os.environ.get("LOCAL_WORLD_SIZE", launched_world_size()))
        arguments.update(devices=on_this_node, num_nodes=launched_world_size() // on_this_node)
    elif "devices" not in options:
        arguments["devices"] = _devices(scaling, on_cpu)
    if scaling.precision and not on_cpu:
        arguments["precision"] = scaling.precision
    elif scaling.precision and "precision" not in options:
        notify("mixed precision is ignored on a CPU; --trainer.precision bf16-mixed asks for it")
    return arguments | options


def uses_gpus(accelerator: Any) -> bool:
    return accelerator != "cpu" and (accelerator != "auto" or torch.cuda.is_available())


def _devices(scaling: Scaling, on_cpu: bool) -> Any:
    if scaling.processes:
        return scaling.processes
    if on_cpu:
        how = "--trainer.accelerator cpu --trainer.devices 2 asks for processes on a CPU"
        if scaling.needs_gpu:
            raise BridgeError(f"{scaling.needs_gpu} needs a GPU, and there is none", fix=how)
        if scaling.distributed:
            notify(f"distributed training is ignored without a GPU; {how}")
        return 1
    if scaling.device.index is not None:
        return [scaling.device.index]
    gpus = torch.cuda.device_count()
    if gpus <= 1 or not (scaling.distributed or scaling.data_parallel is not False):
        return 1
    if not (scaling.distributed or processes.can_start()):
        notify("an interactive session trains on one GPU, with the same batch size")
        return 1
    return gpus


def count_devices(accelerator: Any, devices: Any) -> int:
    """The number of processes on this node for a Trainer's `devices`."""
    if isinstance(devices, str) and "," in devices:
        devices = [it for it in devices.split(",") if it.strip()]
    if isinstance(devices, list | tuple):
        return len(devices)
    if str(devices) in ("auto", "-1"):
        return max(torch.cuda.device_count(), 1) if uses_gpus(accelerator) else 1
    return int(devices) if str(devices).isdigit() else 1  # Lightning explains what is wrong
