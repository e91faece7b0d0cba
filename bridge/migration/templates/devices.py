"""The Trainer's arguments for a device and a precision, as the script names them."""

from collections.abc import Mapping
from typing import Any

import torch


def device_of(asked: Any = None) -> torch.device:
    """CUDA if there is any, unless another device is asked for."""
    device = torch.device(asked or "cuda")
    return device if device.type != "cuda" or torch.cuda.is_available() else torch.device("cpu")


def accelerator_of(asked: Any = None) -> str:
    """Lightning's `auto` would also take a Mac's GPU."""
    return device_of(asked).type


def devices_of(asked: Any) -> list[int] | int:
    device = device_of(asked)
    return [device.index] if device.type == "cuda" and device.index else 1


def precision_of(fp16: Any) -> str:
    """Of a flag, or of a dict such as `{"amp": True}` or Apex's options."""
    if isinstance(fp16, Mapping) and fp16.get("apex", "opt_level" in fp16):
        fp16 = fp16.get("enabled", True) and fp16.get("opt_level") != "O0"
    elif isinstance(fp16, Mapping):
        fp16 = fp16.get("amp")
    return "16-mixed" if fp16 else "32-true"
