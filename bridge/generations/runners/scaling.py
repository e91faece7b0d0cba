"""The flags `cpu`, `fp16`, `amp`, `apex` and `ddp`, where a run has an engine too."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import torch

from bridge.notices import notify
from bridge.runtime.scaling import Scaling


def flags_beside_engine(flags: Mapping[str, bool]) -> tuple[str, ...]:
    """The names of those that are set."""
    names = tuple(name for name, is_set in flags.items() if is_set)
    if names:
        notify(f"{list(names)} apply on top of the engine; Catalyst ignored them beside one")
    return names


def with_flags(scaling: Scaling, flags: Collection[str]) -> Scaling:
    """What an engine asks for, and the flags on top. The engine may serve other runs as it is."""
    if "cpu" in flags:
        scaling = replace(scaling, device=torch.device("cpu"), data_parallel=False)
    if any(name in flags for name in ("fp16", "amp", "apex")):
        scaling = replace(scaling, precision=scaling.precision or "16-mixed")
    if "ddp" in flags:
        scaling = replace(scaling, distributed=True, data_parallel=False)
    return scaling
