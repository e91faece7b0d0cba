"""Engines: Accelerate's interface, as far as runners used it, on the Trainer's services."""

import contextlib
import os
from collections.abc import Iterable
from typing import Any

import torch
from lightning_utilities import apply_to_collection
from torch import nn
from torch.utils.data import DataLoader

from bridge.base.distributed import (
    all_gather,
    ddp_reduce,
    get_nn_from_ddp_module,
    get_rank,
    get_world_size,
)
from bridge.base.lookup import pick
from bridge.base.ranks import agreed, going_first, is_main_process
from bridge.data.loaders import DeviceLoader
from bridge.generations.runners.engines import BaseEngine
from bridge.notices import notify
from bridge.runtime.host import Host
from bridge.runtime.loggers.console import say
from bridge.runtime.scaling import distributed_request
from bridge.utils.devices import get_device

_PRECISIONS = {"no": None, "fp16": "16-mixed", "bf16": "bf16-mixed"}


class Engine(BaseEngine):
    """Says where a runner runs, and does its backward passes and saving."""

    _last_device: torch.device | None = None

    def __init__(
        self,
        device_placement: bool = True,
        split_batches: bool = False,
        fp16: bool | None = None,
        mixed_precision: str | None = None,
        cpu: bool = False,
        **accelerate_options: Any,
    ) -> None:
        self.device_placement = device_placement
        self.split_batches = split_batches
        self._cpu = cpu
        kind = "fp16" if fp16 else (mixed_precision or "no").lower()
        self._ask(precision=pick(_PRECISIONS, kind, "`mixed_precision`"))
        if split_batches:
            self._ask(splits_batches=True)
        if ignored := [name for name, value in accelerate_options.items() if value is not None]:
            notify(f"the engine's options {ignored} are Accelerate's, and have no effect")

    @property
    def device(self) -> torch.device:
        return self._last_device or (torch.device("cpu") if self._cpu else get_device())

    @property
    def num_processes(self) -> int:
        return get_world_size()

    @property
    def process_index(self) -> int:
        return max(get_rank(), 0)

    @property
    def local_process_index(self) -> int:
        return int(os.environ.get("LOCAL_RANK", 0)) if self.is_ddp else 0

    @property
    def is_main_process(self) -> bool:
        return is_main_process()

    @property
    def is_local_main_process(self) -> bool:
        return self.local_process_index == 0

    @property
    def is_ddp(self) -> bool:
        return self.num_processes > 1

    @property
    def mixed_precision(self) -> str:
        names = {name: kind for kind, name in _PRECISIONS.items()}
        return names.get(self._host.precision.name, "no")

    @property
    def use_fp16(self) -> bool:
        return self.mixed_precision != "no"

    @property
    def scaler(self) -> Any:
        return self._host.precision.scaler

    def _attach(self, host: Host) -> None:
        super()._attach(host)
        self._last_device = host.device or self._last_device

    def setup(self, local_rank: int, world_size: int) -> None: ...
    def cleanup(self) -> None: ...

    def unscale_gradients(self, optimizer: Any = None) -> None:
        """Gradients are never left scaled."""

    def wait_for_everyone(self) -> None:
        if self.is_ddp:
            torch.distributed.barrier()

    def prepare(self, *args: Any) -> Any:
        """Move models to the device, and have loaders give their batches there."""
        prepared = tuple(map(self._prepare_one, args))
        return prepared[0] if len(prepared) == 1 else prepared

    def _prepare_one(self, component: Any) -> Any:
        if isinstance(component, DataLoader):
            return self.prepare_data_loader(component)
        if isinstance(component, torch.optim.Optimizer):
            return self.prepare_optimizer(component)
        return self.prepare_model(component) if isinstance(component, nn.Module) else component

    def prepare_model(self, model: nn.Module) -> nn.Module:
        return self._host.parallelize(model.to(self.device) if self.device_placement else model)

    def prepare_optimizer(self, optimizer: torch.optim.Optimizer) -> torch.optim.Optimizer:
        return optimizer

    def prepare_data_loader(self, data_loader: Any) -> DataLoader[Any]:
        origin = data_loader.origin if isinstance(data_loader, DeviceLoader) else data_loader
        return DeviceLoader(origin, self.device if self.device_placement else torch.device("cpu"))

    def unwrap_model(self, model: Any) -> Any:
        return get_nn_from_ddp_module(model)

    def get_state_dict(self, model: Any) -> dict[str, Any]:
        return self.unwrap_model(model).state_dict()

    def backward(self, loss: torch.Tensor, **kwargs: Any) -> None:
        self._host.backward(loss, **kwargs)

    def clip_grad_norm_(
        self, parameters: Iterable[torch.Tensor], max_norm: float, norm_type: float = 2
    ) -> torch.Tensor:
        return nn.utils.clip_grad_norm_(parameters, max_norm, norm_type)

    def clip_grad_value_(self, parameters: Iterable[torch.Tensor], clip_value: float) -> None:
        nn.utils.clip_grad_value_(parameters, clip_value)

    def autocast(self) -> contextlib.AbstractContextManager[None]:
        return self._host.precision.autocast()

    def main_process_first(self) -> contextlib.AbstractContextManager[None]:
        return going_first(self.is_main_process)

    def local_main_process_first(self) -> contextlib.AbstractContextManager[None]:
        return going_first(self.is_local_main_process)

    def gather(self, tensor: Any) -> Any:
        """Each tensor concatenated over the ranks, whatever their lengths."""
        return apply_to_collection(tensor, torch.Tensor, _joined) if self.is_ddp else tensor

    gather_for_metrics = gather

    def reduce(self, tensor: Any, reduction: str = "sum") -> Any:
        return ddp_reduce(tensor, reduction, self.num_processes) if self.is_ddp else tensor

    def mean_reduce_ddp_metrics(self, metrics: dict[str, Any]) -> dict[str, Any]:
        """Weighted by each rank's samples, so that uneven shards give the mean of all."""
        return agreed(metrics) if self.is_ddp else metrics

    def save(self, obj: Any, f: Any) -> None:
        if isinstance(f, str | os.PathLike):
            self._host.save(obj, f)
        elif self.is_main_process:
            torch.save(obj, f)

    def print(self, *args: Any, **kwargs: Any) -> None:
        if not kwargs:
            say(" ".join(map(str, args)))
        elif self.is_main_process:
            print(*args, **kwargs)


def _joined(tensor: torch.Tensor) -> torch.Tensor:
    return torch.cat(all_gather(torch.atleast_1d(tensor.detach().cpu()))).to(tensor.device)


class CPUEngine(Engine):
    """Runs on the CPU."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs | {"cpu": True})  # type: ignore[arg-type]


class GPUEngine(Engine):
    """Runs on one GPU."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not torch.cuda.is_available():
            notify(f"{type(self).__name__} finds no GPU, and runs on the CPU as Catalyst did")


class DataParallelEngine(GPUEngine):
    """One process, whose model splits each batch among the GPUs."""

    _asked = {"data_parallel": True}  # noqa: RUF012


class DistributedDataParallelEngine(Engine):
    """A process for each GPU, each with a whole batch."""

    def __init__(
        self,
        *args: Any,
        address: str = "127.0.0.1",
        port: str | int = 2112,
        world_size: int | None = None,
        workers_dist_rank: int = 0,
        num_node_workers: int | None = None,
        process_group_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        group = process_group_kwargs or {}
        self._asked = distributed_request(type(self), world_size, num_node_workers, group)
        super().__init__(*args, **kwargs)


def get_available_engine(cpu: bool = False, fp16: bool = False, ddp: bool = False) -> Engine:
    """The engine that Catalyst would choose. Without a GPU it ignored `fp16` and `ddp`."""
    on_cpu = cpu or not torch.cuda.is_available()
    engine = CPUEngine(fp16=fp16) if on_cpu else GPUEngine(fp16=fp16)
    engine._ask(distributed=ddp, data_parallel=None)
    return engine
