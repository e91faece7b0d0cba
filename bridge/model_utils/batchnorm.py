"""Batch normalisation, to SyncBatchNorm and back."""

import copy
import importlib
import sys
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm as BatchNorm
from torch.nn.utils.parametrize import is_parametrized

from bridge.errors import BridgeError, UsageError
from bridge.notices import notify

_SETTINGS = ("num_features", "eps", "momentum", "affine", "track_running_stats")
_GROUP_SETTINGS = ("process_group", "group", "group_size", "stats_mode")  # torch's, then mmcv's


class MissingMmcvError(BridgeError, ImportError):
    """mmcv's layer was asked for, and cannot be imported."""


class AnyRankBatchNorm(BatchNorm):
    """A BatchNorm for 1d, 2d or 3d input, which SyncBatchNorm does not tell apart.

    Pickled models name this class.
    """

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim < 2:
            raise ValueError(f"expected at least 2D input (got {input.ndim}D input)")


def convert_sync_batchnorm(module: nn.Module, implementation: str = "torch") -> nn.Module:
    """Replace each batch normalisation in `module` by the SyncBatchNorm of "torch" or "mmcv".

    Returns `module`, or its replacement if it is such a layer. The new layers hold the old ones'
    parameter objects, statistics, hooks and attributes.
    """
    if implementation not in ("torch", "mmcv"):
        raise UsageError(f'`implementation` must be "torch" or "mmcv", not {implementation!r}')
    kind = nn.SyncBatchNorm if implementation == "torch" else _import_mmcv_layer()
    return _replace(
        module, lambda layer: isinstance(layer, BatchNorm) and not isinstance(layer, kind), kind
    )


def revert_sync_batchnorm(module: nn.Module) -> nn.Module:
    """Undo `convert_sync_batchnorm`. The new layers take input of two or more dimensions."""
    return _replace(module, is_synchronised, AnyRankBatchNorm)


def is_synchronised(layer: nn.Module) -> bool:
    return isinstance(layer, _synchronised_kinds())


def _synchronised_kinds() -> tuple[type[nn.Module], ...]:
    """Return the SyncBatchNorm classes. A model can hold mmcv's only if that is imported."""
    return nn.SyncBatchNorm, getattr(sys.modules.get("mmcv.ops"), "SyncBatchNorm", nn.SyncBatchNorm)


def _import_mmcv_layer() -> Any:
    try:
        return importlib.import_module("mmcv.ops").SyncBatchNorm
    except ImportError as error:
        raise MissingMmcvError(
            f"mmcv's SyncBatchNorm cannot be imported: {error}",
            fix='install mmcv with its compiled operators, or pass implementation="torch"',
        ) from error


def _replace(root: nn.Module, applies: Callable[[nn.Module], bool], kind: type) -> nn.Module:
    if not isinstance(root, nn.Module):
        raise UsageError(f"`module` must be a torch.nn.Module, not {type(root).__name__}")
    new = {
        layer: _rebuilt(layer, kind)
        for layer in root.modules()
        if applies(layer) and _is_plain(layer)
    }
    # Visit every path, so that a layer that is used twice stays one layer.
    for path, layer in list(root.named_modules(remove_duplicate=False)):
        if path and layer in new:
            parent, _, name = path.rpartition(".")
            root.get_submodule(parent).add_module(name, new[layer])
    return new.get(root, root)


def _is_plain(layer: nn.Module) -> bool:
    """Whether a stock layer would compute the same."""
    stock: list[type[nn.Module]] = [BatchNorm, *_synchronised_kinds()]
    if all(type(layer).forward is not kind.forward for kind in stock):
        reason = "has a `forward` of its own"
    elif is_parametrized(layer):
        reason = "is parametrized"
    elif isinstance(layer, nn.modules.lazy.LazyModuleMixin):
        reason = "is lazy, and has not run yet"
    else:
        return True
    notify(f"{type(layer).__name__} {reason}, so it is not converted to or from SyncBatchNorm")
    return False


def _rebuilt(layer: nn.Module, kind: type) -> nn.Module:
    new = kind(*(getattr(layer, name) for name in _SETTINGS))
    state = vars(copy.copy(layer))
    vars(new).update({name: value for name, value in state.items() if name not in _GROUP_SETTINGS})
    return new
