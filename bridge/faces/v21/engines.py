"""Engines: 21.x's interface to devices, backward passes and files, on the Trainer's services."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.utils.data import DistributedSampler

from bridge.callbacks import packing
from bridge.errors import UnsupportedError, UsageError
from bridge.faces.v21 import checkpoints
from bridge.notices import notify
from bridge.runtime.checkpoint_io import load_checkpoint
from bridge.runtime.host import DETACHED, Host
from bridge.utils.devices import any2device
from bridge.utils.distributed import get_rank
from bridge.utils.misc import maybe_recursive_call

_Options = Mapping[str, Any] | None


def _stay_in_full_precision(engine: object) -> None:
    notify(
        f"{type(engine).__name__}'s mixed precision is not applied: the run is in full precision"
    )


def _refuse_processes() -> None:
    """In one process the effective batch would be another."""
    raise UnsupportedError("training in several processes is not supported", fix="use DeviceEngine")


def validate_loaders(loaders: Any) -> Any:
    """In a process group that the user started, each loader must take its own share."""
    samplers = (getattr(loader, "sampler", None) for loader in loaders.values())
    if get_rank() >= 0 and not all(isinstance(it, DistributedSampler) for it in samplers):
        _refuse_processes()
    return loaders


class IEngine(ABC):
    """Says where a runner runs, and does its backward passes, steps and saving."""

    _host: Host = DETACHED
    device: Any
    backend: Any = None

    def _attach(self, host: Host) -> None:
        self._host = host

    @property
    @abstractmethod
    def rank(self) -> int:
        """-1 for a process that runs alone."""

    @property
    @abstractmethod
    def world_size(self) -> int: ...

    @property
    def is_ddp(self) -> bool:
        return self.rank > -1

    @property
    def is_master_process(self) -> bool:
        return self.rank <= 0

    @property
    def is_worker_process(self) -> bool:
        return self.rank > 0

    def spawn(self, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return fn(*args, **kwargs)

    def ddp_sync_run(self, function: Callable[[], Any]) -> None:
        function()

    def sync_metrics(self, metrics: dict[str, Any]) -> dict[str, Any]:
        return metrics

    def autocast(self, *args: Any, **kwargs: Any) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()

    def autocast_loader(self, loader: Any) -> Any:
        return loader

    def barrier(self) -> None:
        return None

    def setup_process(self, rank: int = -1, world_size: int = 1) -> None:
        return None

    def cleanup_process(self) -> None:
        return None

    def deinit_components(self, runner: Any = None) -> None:
        return None

    def sync_device(self, tensor_or_module: Any) -> Any:
        return any2device(tensor_or_module, self.device)

    def sync_tensor(self, tensor: Any, mode: str = "all") -> Any:
        return tensor

    def init_components(
        self,
        model_fn: Any = None,
        criterion_fn: Any = None,
        optimizer_fn: Any = None,
        scheduler_fn: Any = None,
    ) -> tuple[Any, ...]:
        """Build each in turn, so that the optimizer sees the model on its device."""
        builders = model_fn, criterion_fn, optimizer_fn, scheduler_fn
        return tuple(self.sync_device(build()) for build in builders)

    def zero_grad(self, loss: Any, model: Any, optimizer: Any) -> None:
        maybe_recursive_call(model, "zero_grad")

    def backward_loss(self, loss: Any, model: Any, optimizer: Any) -> None:
        self._host.backward(loss)

    def optimizer_step(self, loss: Any, model: Any, optimizer: Any) -> None:
        optimizer.step()

    def pack_checkpoint(
        self,
        model: Any = None,
        criterion: Any = None,
        optimizer: Any = None,
        scheduler: Any = None,
        **kwargs: Any,
    ) -> dict[str, Any]:
        return packing.pack_checkpoint(model, criterion, optimizer, scheduler, **kwargs)

    def unpack_checkpoint(
        self,
        checkpoint: Any,
        model: Any = None,
        criterion: Any = None,
        optimizer: Any = None,
        scheduler: Any = None,
        **kwargs: Any,
    ) -> None:
        checkpoints.unpack_checkpoint(checkpoint, model, criterion, optimizer, scheduler)

    def save_checkpoint(self, checkpoint: Any, path: Any) -> None:
        self._host.save(checkpoint, path)

    def load_checkpoint(self, path: Any) -> Any:
        return load_checkpoint(path)


class DeviceEngine(IEngine):
    """Runs on one device: the given one, else a GPU if there is any."""

    def __init__(self, device: Any = None) -> None:
        has_gpu = torch.cuda.is_available()
        self._device = device or ("cuda" if has_gpu else "cpu")
        if str(self._device).startswith("cuda") and not has_gpu:
            notify(f"{type(self).__name__} finds no GPU, and runs on the CPU")
            self._device = "cpu"

    def __repr__(self) -> str:
        return f"{type(self).__name__}(device='{self.device}')"

    def _attach(self, host: Host) -> None:
        super()._attach(host)
        if host.device is not None and str(host.device) != str(self._device):
            self._device = str(host.device)

    @property
    def device(self) -> Any:
        return self._device

    @device.setter
    def device(self, device: Any) -> None:
        self._device = device

    @property
    def rank(self) -> int:
        return -1

    @property
    def world_size(self) -> int:
        return 1


class DataParallelEngine(DeviceEngine):
    """Runs the whole batch on one GPU."""

    def __init__(self) -> None:
        DeviceEngine.__init__(self, "cuda")
        self.device_count = torch.cuda.device_count()
        if self.device_count > 1:
            notify(f"{type(self).__name__} uses one GPU, with the same batch size")


class PipelineParallelFairScaleEngine(DeviceEngine):
    """Runs the whole model, and the whole batch, on one GPU."""

    def __init__(self, pipe_kwargs: _Options = None) -> None:
        super().__init__("cuda")
        self.pipe_kwargs = dict(pipe_kwargs or {})
        notify("PipelineParallelFairScaleEngine does not split the model: it runs on one device")


class AMPEngine(DeviceEngine):
    """Runs in full precision. Its `scaler` is switched off, so code that uses it runs as it is."""

    def __init__(self, device: Any = "cuda", scaler_kwargs: _Options = None) -> None:
        DeviceEngine.__init__(self, device)
        self.scaler_kwargs = dict(scaler_kwargs or {})
        self.scaler = torch.amp.GradScaler(enabled=False)
        _stay_in_full_precision(self)


class DataParallelAMPEngine(AMPEngine):
    """Runs the whole batch on one GPU, in full precision."""

    def __init__(self, scaler_kwargs: _Options = None) -> None:
        super().__init__("cuda", scaler_kwargs)
        self.device_count = DataParallelEngine().device_count


class APEXEngine(DeviceEngine):
    """Runs in full precision. 21.03 took Apex's options, such as `opt_level`, as keywords."""

    def __init__(self, device: Any = "cuda", apex_kwargs: _Options = None, **options: Any) -> None:
        super().__init__(device)
        level = {"opt_level": apex_kwargs} if isinstance(apex_kwargs, str) else apex_kwargs
        self.apex_kwargs = {**(level or {}), **options}
        _stay_in_full_precision(self)


class DataParallelAPEXEngine(APEXEngine):
    """Runs the whole batch on one GPU, in full precision."""

    def __init__(self, apex_kwargs: _Options = None, **options: Any) -> None:
        super().__init__("cuda", apex_kwargs, **options)
        self.device_count = DataParallelEngine().device_count


class DistributedDataParallelEngine(DeviceEngine):
    """Holds its settings, and refuses to run. `options` are a variant's, or 21.03's `backend`."""

    def __init__(
        self,
        address: str | None = "127.0.0.1",
        port: str | int | None = 2112,
        world_size: int | None = None,
        workers_dist_rank: int = 0,
        num_node_workers: int | None = None,
        process_group_kwargs: _Options = None,
        sync_bn: bool = False,
        ddp_kwargs: _Options = None,
        **options: Any,
    ) -> None:
        super().__init__()
        if isinstance(world_size, bool | str | Mapping) or not isinstance(workers_dist_rank, int):
            fix = "pass the arguments after `port` by name"
            raise UsageError(f"{type(self).__name__} got its arguments out of order", fix=fix)
        self.address, self.port = address, port
        self.workers_global_rank, self.num_local_workers = workers_dist_rank, num_node_workers
        self.process_group_kwargs = dict(process_group_kwargs or {})
        self.ddp_kwargs = dict(ddp_kwargs or {})
        self._world_size, self._sync_bn, self._options = world_size, sync_bn, options

    def spawn(self, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        _refuse_processes()


class DistributedDataParallelAMPEngine(DistributedDataParallelEngine):
    """Also takes `scaler_kwargs`."""


class DistributedDataParallelAPEXEngine(DistributedDataParallelEngine):
    """Also takes `apex_kwargs`."""


class DistributedDataParallelDeepSpeedEngine(DistributedDataParallelEngine):
    """Also takes `train_batch_size` and `deepspeed_kwargs`."""


class SharedDataParallelFairScaleEngine(DistributedDataParallelEngine):
    """FairScale's sharded optimizer."""


class SharedDataParallelFairScaleAMPEngine(SharedDataParallelFairScaleEngine):
    """Also takes `scaler_kwargs`."""


class FullySharedDataParallelFairScaleEngine(SharedDataParallelFairScaleEngine):
    """FairScale's sharded model."""


def get_available_engine(
    fp16: bool = False, ddp: bool = False, amp: bool = False, apex: bool = False
) -> IEngine:
    """The engine that Catalyst would choose. Without a GPU it ignored every flag."""
    if amp and apex:
        raise UsageError("`amp` and `apex` exclude each other", fix="use `amp`")
    if not torch.cuda.is_available():
        flags = {"fp16": fp16, "ddp": ddp, "amp": amp, "apex": apex}
        for name in filter(flags.get, flags):
            notify(f"`{name}=True` is ignored on the CPU, as in Catalyst")
        return DeviceEngine("cpu")
    kinds: tuple[Any, ...] = DeviceEngine, DataParallelEngine, DistributedDataParallelEngine
    if apex:
        kinds = APEXEngine, DataParallelAPEXEngine, DistributedDataParallelAPEXEngine
    elif amp or fp16:
        kinds = AMPEngine, DataParallelAMPEngine, DistributedDataParallelAMPEngine
    alone, threaded, distributed = kinds
    return alone() if torch.cuda.device_count() == 1 else distributed() if ddp else threaded()
