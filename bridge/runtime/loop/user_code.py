"""The guard around each Lightning hook that runs a runner's or a callback's code."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch

_Hook = TypeVar("_Hook", bound=Callable[..., Any])


class EscapedStopIterationError(RuntimeError):
    """Carries a StopIteration of the user's past Lightning, which takes it for the end of data."""


def runs_user_code(hook: _Hook) -> _Hook:
    @functools.wraps(hook)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        try:
            if torch.is_inference_mode_enabled():  # Catalyst's tensors can be written to later
                with torch.inference_mode(False):
                    return hook(*args, **kwargs)
            return hook(*args, **kwargs)
        except StopIteration as stop:
            raise EscapedStopIterationError("a runner or callback raised StopIteration") from stop

    vars(hook)["__signature__"] = inspect.signature(hook)  # Lightning asks for it on every step
    return cast(_Hook, guarded)
