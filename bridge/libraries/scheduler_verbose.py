"""Lets PyTorch's schedulers take `verbose` again. It only printed, and is ignored."""

import functools
import importlib
import inspect
from collections.abc import Sequence
from typing import Any

SCHEDULERS = "torch.optim.lr_scheduler"
_NEVER_HAD_IT = ("ChainedScheduler",)
_PLATEAU_POSITION = 4


def _verbose_position(scheduler: str, parameters: int, arguments: Sequence[Any]) -> int | None:
    """It came last, except in `ReduceLROnPlateau` up to PyTorch 1.6, where it came fifth."""
    fifth = arguments[_PLATEAU_POSITION] if len(arguments) > _PLATEAU_POSITION else None
    if scheduler == "ReduceLROnPlateau" and isinstance(fifth, bool):
        return _PLATEAU_POSITION
    return parameters if len(arguments) == parameters + 1 else None


def _accept_verbose(scheduler: Any) -> None:
    constructor = scheduler.__init__
    signature = inspect.signature(constructor)
    if "verbose" in signature.parameters:
        return

    @functools.wraps(constructor)
    def construct(self: Any, *args: Any, verbose: Any = False, **kwargs: Any) -> None:
        position = _verbose_position(scheduler.__name__, len(signature.parameters) - 1, args)
        kept = (value for index, value in enumerate(args) if index != position)
        constructor(self, *kept, **kwargs)

    vars(construct)["__signature__"] = signature
    scheduler.__init__, scheduler.verbose = construct, False


def restore_verbose() -> None:
    module = importlib.import_module(SCHEDULERS)
    for name in module.__all__:
        if name not in _NEVER_HAD_IT and "__init__" in vars(getattr(module, name)):
            _accept_verbose(getattr(module, name))
