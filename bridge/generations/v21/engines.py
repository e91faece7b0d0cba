"""Engines: 21.x's interface to devices, backward passes and files, on the Trainer's services."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import torch

from bridge.base.distributed import ddp_reduce, get_rank, get_world_size
from bridge.base.ranks import agreed, going_first, is_main_process
from bridge.callbacks import packing
from bridge.errors import UsageError
from bridge.generations.runners.engines import BaseEngine
from bridge.generations.runners.state import RunnerState
from bridge.notices import notify
from bridge.runtime.checkpoints.io import load_checkpoint
from bridge.runtime.host import Host
from bridge.runtime.legacy_scaling import apex_precision
from bridge.runtime.scaling import distributed_request
from bridge.utils.devices import any2device
from bridge.utils.misc import maybe_recursive_call

_Options = Mapping[str, Any] | None


class IEngine(BaseEngine, ABC):
    """Says where a runner runs, and does its backward passes, steps and saving."""

    device: Any
    backend: Any = None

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
        return is_main_process()

    @property
    def is_worker_process(self) -> bool:
        return not self.is_master_process

    def ddp_sync_run(self, function: Callable[[], Any]) -> None:
        with going_first(self.is_master_process):
            function()

    def sync_metrics(self, metrics: dict[str, Any]) -> dict[str, Any]:
        return agreed(metrics)

    def autocast(self, *args: Any, **kwargs: Any) -> contextlib.AbstractContextManager[Any]:
        return self._host.precision.autocast()

    def autocast_loader(self, loader: Any) -> Any:
        return loader

    def barrier(self) -> None:
        if self.world_size > 1:
            torch.distributed.barrier()

    def setup_process(self, rank: int = -1, world_size: int = 1) -> None:
        return None

    def cleanup_process(self) -> None:
        return None

    def deinit_components(self, runner: RunnerState | None = None) -> None:
        return None

    def sync_device(self, tensor_or_module: Any) -> Any:
        return any2device(tensor_or_module, self.device)

    def sync_tensor(self, tensor: Any, mode: str = "all") -> Any:
        return ddp_reduce(tensor, mode, self.world_size) if self.world_size > 1 else tensor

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
        packing.unpack_checkpoint(checkpoint, model, criterion, optimizer, scheduler)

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
        return get_rank()

    @property
    def world_size(self) -> int:
        return get_world_size()


class DataParallelEngine(DeviceEngine):
    """One process, whose model splits each batch among the GPUs."""

    def __init__(self) -> None:
        DeviceEngine.__init__(self, "cuda")
        self.device_count = torch.cuda.device_count()
        self._ask(data_parallel=True)


class PipelineParallelFairScaleEngine(DeviceEngine):
    """Runs the whole model, and the whole batch, on one GPU."""

    def __init__(self, pipe_kwargs: _Options = None) -> None:
        super().__init__("cuda")
        self.pipe_kwargs = dict(pipe_kwargs or {})
        notify("PipelineParallelFairScaleEngine does not split the model: it runs on one device")


class AMPEngine(DeviceEngine):
    """Its `scaler` is switched off, since the Trainer's own one scales every backward pass."""

    def __init__(self, device: Any = "cuda", scaler_kwargs: _Options = None) -> None:
        DeviceEngine.__init__(self, device)
        _use_amp(self, scaler_kwargs)


def _use_amp(engine: Any, scaler_kwargs: _Options) -> None:
    engine.scaler_kwargs = dict(scaler_kwargs or {})
    engine.scaler = torch.amp.GradScaler(enabled=False)
    engine._ask(precision="16-mixed")
    if scaler_kwargs:
        notify("`scaler_kwargs` have no effect; a MixedPrecision plugin takes a scaler of yours")


class DataParallelAMPEngine(AMPEngine):
    """DataParallelEngine in mixed precision."""

    def __init__(self, scaler_kwargs: _Options = None) -> None:
        super().__init__("cuda", scaler_kwargs)
        self.device_count = torch.cuda.device_count()
        self._ask(data_parallel=True)


class APEXEngine(DeviceEngine):
    """21.03 took Apex's options, such as `opt_level`, as keywords."""

    def __init__(self, device: Any = "cuda", apex_kwargs: _Options = None, **options: Any) -> None:
        super().__init__(device)
        level = {"opt_level": apex_kwargs} if isinstance(apex_kwargs, str) else apex_kwargs
        self.apex_kwargs = {**(level or {}), **options}
        self._ask(precision=apex_precision(self.apex_kwargs))


class DataParallelAPEXEngine(APEXEngine):
    """DataParallelEngine in mixed precision."""

    def __init__(self, apex_kwargs: _Options = None, **options: Any) -> None:
        super().__init__("cuda", apex_kwargs, **options)
        self.device_count = torch.cuda.device_count()
        self._ask(data_parallel=True)


class DistributedDataParallelEngine(DeviceEngine):
    """A process for each GPU. `options` are a variant's, or 21.03's `backend`."""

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
        group = {"backend": options.get("backend"), **self.process_group_kwargs}
        request = distributed_request(type(self), world_size, num_node_workers, group)
        self._ask(**request, sync_batchnorm=sync_bn)
        self._read_options(options)

    def _read_options(self, options: dict[str, Any]) -> None: ...


class DistributedDataParallelAMPEngine(DistributedDataParallelEngine):
    """Also takes `scaler_kwargs`."""

    def _read_options(self, options: dict[str, Any]) -> None:
        _use_amp(self, options.get("scaler_kwargs"))


class DistributedDataParallelAPEXEngine(DistributedDataParallelEngine):
    """Also takes `apex_kwargs`."""

    def _read_options(self, options: dict[str, Any]) -> None:
        level = {name: value for name, value in options.items() if name == "opt_level"}
        self._ask(precision=apex_precision(options.get("apex_kwargs") or level))


class _ShardedEngine(DistributedDataParallelEngine):
    def _read_options(self, options: dict[str, Any]) -> None:
        self._ask(sharded_engine=type(self).__name__)


class DistributedDataParallelDeepSpeedEngine(_ShardedEngine):
    """Also takes `train_batch_size` and `deepspeed_kwargs`."""

    def _read_options(self, options: dict[str, Any]) -> None:
        super()._read_options(options)
        if options.keys() & {"train_batch_size", "deepspeed_kwargs"}:
            notify("DeepSpeed's own settings have no effect: its batch size, optimizer and fp16")


class SharedDataParallelFairScaleEngine(_ShardedEngine):
    """FairScale's sharded optimizer."""


class SharedDataParallelFairScaleAMPEngine(SharedDataParallelFairScaleEngine):
    """Also takes `scaler_kwargs`."""

    def _read_options(self, options: dict[str, Any]) -> None:
        super()._read_options(options)
        _use_amp(self, options.get("scaler_kwargs"))


class FullySharedDataParallelFairScaleEngine(SharedDataParallelFairScaleEngine):
    """FairScale's sharded model."""


def get_available_engine(
    fp16: bool = False, ddp: bool = False, amp: bool = False, apex: bool = False
) -> IEngine:
    """The engine that Catalyst would choose. Without a GPU it ignored every flag."""
    if amp and apex:
        raise UsageError("`amp` and `apex` exclude each other", fix="use `amp`")
    is_mixed, has_gpu = fp16 or amp or apex, torch.cuda.is_available()
    engine = AMPEngine() if is_mixed and has_gpu else DeviceEngine()
    engine._ask(precision="16-mixed" if is_mixed else None, distributed=ddp, data_parallel=None)
    return engine
