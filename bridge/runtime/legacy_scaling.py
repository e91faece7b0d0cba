"""The `distributed_params` of 19.x and 20.x, and their `fp16` argument, as a `Scaling`."""

from collections.abc import Mapping
from typing import Any

import torch

from bridge.base.ranks import launched_world_size
from bridge.errors import ConfigError, suggest
from bridge.notices import notify
from bridge.runtime.scaling import Scaling

_OPT_LEVELS = ("O0", "O1", "O2", "O3")
_UNDERSTOOD = {"amp", "apex", "distributed", "opt_level", "rank", "syncbn"}


def apex_precision(options: Mapping[str, Any]) -> str | None:
    """The precision for the arguments of Apex's `amp.initialize`."""
    level = options.get("opt_level", "O1")
    if level not in _OPT_LEVELS:
        raise ConfigError(f"there is no `opt_level` {level!r}", fix=suggest(level, _OPT_LEVELS))
    if level == "O0" or not options.get("enabled", True):
        return None
    if level != "O1":
        notify(f"Apex's {level} becomes 16-mixed, which keeps the weights in full precision")
    if rest := sorted(options.keys() - {"opt_level", "enabled"}):
        notify(f"Apex's options {rest} have no effect: Lightning scales the loss dynamically")
    return "16-mixed"


def scaling_from(device: torch.device, params: Mapping[str, Any] | None) -> Scaling:
    params = params or {}
    precision = "16-mixed" if params.get("amp") else None
    for_apex = {
        name: value for name, value in params.items() if name not in _UNDERSTOOD - {"opt_level"}
    }
    if params.get("apex", "opt_level" in params):
        precision = apex_precision(for_apex)
    elif for_apex and not precision:
        notify(f"{for_apex} is for Apex, which is off: the run is in full precision")
    if params.get("rank", -1) > -1 and launched_world_size() == 1:
        raise ConfigError(
            "`distributed_params` has a `rank`, but no launcher has started other ranks",
            fix="remove it, and pass --trainer.devices N",
        )
    return Scaling(
        device,
        precision,
        distributed=bool(params.get("distributed")),
        sync_batchnorm=bool(params.get("syncbn")),
    )
