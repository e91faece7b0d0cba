"""SyncBatchNorm for a stage's model where it is asked for, and plain layers where it cannot run."""

from collections.abc import Callable

import torch
from torch import distributed as dist
from torch import nn

from bridge.model_utils import convert_sync_batchnorm, revert_sync_batchnorm
from bridge.model_utils.batchnorm import BatchNorm, is_synchronised
from bridge.notices import notify
from bridge.settings import run_settings


def obstacle_to_synchronising(device: torch.device) -> str | None:
    if device.type in ("cpu", "mps"):
        return "on a CPU" if device.type == "cpu" else "on MPS"
    return None if dist.is_available() and dist.is_initialized() else "without a process group"


class BatchNormFitter:
    """`is_asked` is the project's `syncbn`, which loses to `--trainer.sync_batchnorm`."""

    def __init__(self, device: torch.device, is_asked: bool) -> None:
        self._obstacle = obstacle_to_synchronising(device)
        self._is_asked = run_settings.trainer_options.get("sync_batchnorm", is_asked)
        self._cause = f"{self._obstacle}, where PyTorch cannot synchronise batch statistics"
        if self._is_asked and self._obstacle:
            notify(f"`syncbn` is ignored {self._cause}")

    def follow(self, model: nn.Module | None) -> None:
        layers = [] if model is None else list(model.modules())
        if self._obstacle:
            if _change(
                [layer for layer in layers if is_synchronised(layer)], revert_sync_batchnorm
            ):
                notify(f"SyncBatchNorm is reverted to plain batch normalisation {self._cause}")
        elif self._is_asked:
            _change(
                [layer for layer in layers if isinstance(layer, BatchNorm)], convert_sync_batchnorm
            )


def _change(layers: list[nn.Module], convert: Callable[[nn.Module], nn.Module]) -> bool:
    """Each layer object becomes its replacement, since a runner may hold the layer itself."""
    changed = [(layer, new) for layer in layers if (new := convert(layer)) is not layer]
    for layer, new in changed:
        layer.__class__, layer.__dict__ = type(new), vars(new)
    return bool(changed)
