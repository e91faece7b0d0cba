"""Catalyst's default on several GPUs: one process, whose models split each batch among them."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch import nn

from bridge.base.distributed import is_wrapped_with_ddp


class DataParallel(nn.DataParallel[Any]):
    """Also has its model's attributes, so that code written for one GPU runs on several."""

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        first = next(self.module.parameters(), None)
        if first is not None and first.device != self.src_device_obj:  # moved, to be exported say
            return self.module(*inputs, **kwargs)
        return super().forward(*inputs, **kwargs)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name == "module" or name.startswith("__"):
                raise
            return getattr(self.module, name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_own = name in vars(self) or name == "module" or "src_device_obj" not in vars(self)
        if is_own or not hasattr(self.module, name):
            super().__setattr__(name, value)
        else:
            setattr(self.module, name, value)

    def __getitem__(self, key: Any) -> Any:
        return self.module[key]

    def __reduce_ex__(self, protocol: Any) -> Any:
        """It is pickled as torch's class, so that the file loads without bridge."""
        return object.__new__, (nn.DataParallel,), self.__getstate__()

    def __deepcopy__(self, memo: dict[int, Any]) -> "DataParallel":
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin


def unwrapped(model: Any) -> Any:
    """A model, or a dict of them, without our wrapper. One that the user made stays."""
    if isinstance(model, Mapping) and any(
        isinstance(member, DataParallel) for member in model.values()
    ):
        return {key: unwrapped(member) for key, member in model.items()}
    return model.module if isinstance(model, DataParallel) else model


class DataParallelStrategy(SingleDeviceStrategy):
    """Everything but the models' forward and backward passes happens on the first device."""

    strategy_name = "data_parallel"

    def __init__(self, device_ids: list[int]) -> None:
        super().__init__(torch.device("cuda", device_ids[0]))
        self.device_ids = device_ids

    def parallelize(self, model: Any) -> Any:
        if isinstance(model, Mapping):
            return {key: self.parallelize(member) for key, member in model.items()}
        is_callable = isinstance(model, nn.Module) and type(model).forward is not nn.Module.forward
        if not is_callable or is_wrapped_with_ddp(model):
            return model
        return DataParallel(model, self.device_ids)
