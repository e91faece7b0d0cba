"""Engines: Accelerate's interface, as far as runners used it, on the Trainer's services."""

import contextlib
import os
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import nn
from torch.utils.data import DataLoader

from bridge.data.loaders import DeviceLoader
from bridge.errors import UnsupportedError
from bridge.notices import notify
from bridge.runtime.console import say
from bridge.runtime.host import DETACHED, Host
from bridge.utils.devices import get_device
from bridge.utils.distributed import get_nn_from_ddp_module


class Engine:
    """Says where a runner runs, and does its backward passes and saving."""

    _host: Host = DETACHED
    _last_device: torch.device | None = None

    num_processes = 1
    process_index = 0
    local_process_index = 0
    is_main_process = True
    is_local_main_process = True
    is_ddp = False
    use_fp16 = False
    mixed_precision = "no"
    scaler = None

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
        if fp16 or mixed_precision not in (None, "no"):
            notify("the engine's mixed precision is not applied: the run is in full precision")
        if ignored := [name for name, value in accelerate_options.items() if value is not None]:
            notify(f"the engine's options {ignored} are Accelerate's, and have no effect")

    @property
    def device(self) -> torch.device:
        return self._last_device or (torch.device("cpu") if self._cpu else get_device())

    def _attach(self, host: Host) -> None:
        self._host = host
        self._last_device = host.device or self._last_device

    def spawn(self, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return fn(*args, **kwargs)

    def setup(self, local_rank: int, world_size: int) -> None: ...
    def cleanup(self) -> None: ...
    def wait_for_everyone(self) -> None: ...
    def unscale_gradients(self, optimizer: Any = None) -> None: ...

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
        return model.to(self.device) if self.device_placement else model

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
        self.unscale_gradients()
        return nn.utils.clip_grad_norm_(parameters, max_norm, norm_type)

    def clip_grad_value_(self, parameters: Iterable[torch.Tensor], clip_value: float) -> None:
        self.unscale_gradients()
        nn.utils.clip_grad_value_(parameters, clip_value)

    def autocast(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    main_process_first = local_main_process_first = autocast

    def gather(self, tensor: Any) -> Any:
        return tensor

    gather_for_metrics = gather

    def reduce(self, tensor: Any, reduction: str = "sum") -> Any:
        return tensor

    def mean_reduce_ddp_metrics(self, metrics: dict[str, Any]) -> dict[str, Any]:
        return metrics

    def save(self, obj: Any, f: Any) -> None:
        if isinstance(f, str | os.PathLike):
            self._host.save(obj, f)
        else:
            torch.save(obj, f)

    def print(self, *args: Any, **kwargs: Any) -> None:
        if kwargs:
            print(*args, **kwargs)
        else:
            say(" ".join(map(str, args)))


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
    """Runs the whole batch on one GPU."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if torch.cuda.device_count() > 1:
            notify("DataParallelEngine uses one GPU, with the same batch size")


class DistributedDataParallelEngine(Engine):
    """Refused: in one process the effective batch would be another."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise UnsupportedError(
            "training in several processes is not supported", fix="use GPUEngine or CPUEngine"
        )


def get_available_engine(cpu: bool = False, fp16: bool = False, ddp: bool = False) -> Engine:
    """The engine that Catalyst would choose. Without a GPU it ignored `fp16` and `ddp`."""
    if cpu or not torch.cuda.is_available():
        if fp16 or ddp:
            notify(f"`{'fp16' if fp16 else 'ddp'}=True` is ignored on the CPU, as in Catalyst")
        return CPUEngine()
    if torch.cuda.device_count() == 1:
        return GPUEngine(fp16=fp16)
    return (DistributedDataParallelEngine if ddp else DataParallelEngine)(fp16=fp16)
