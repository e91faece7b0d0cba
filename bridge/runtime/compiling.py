"""`--compile`: the runner's models go through `torch.compile`, and stay the objects they are."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import nn

from bridge.runtime import internals
from bridge.runtime.precision import FullPrecision


class Compiler:
    """Only for the length of a batch, so that saving, tracing and copying meet a plain model."""

    def __init__(self, precision: FullPrecision) -> None:
        self._precision = precision
        self._calls: dict[nn.Module, Callable[..., Any]] = {}

    def follow(self, model: Any) -> None:
        members = model.values() if isinstance(model, Mapping | nn.ModuleDict) else [model]
        suitable = (member for member in members if _can_be_compiled(member))
        self._calls = {
            member: self._calls.get(member) or self._compile(member) for member in suitable
        }

    def _compile(self, model: nn.Module) -> Callable[..., Any]:
        compiled = torch.compile(functools.partial(internals.call_plainly, model))
        return functools.partial(self._precision.call_as_a_whole, compiled)

    @contextlib.contextmanager
    def batch(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for model, call in self._calls.items():
                stack.callback(internals.redirect_calls(model, call))
            yield


def _can_be_compiled(model: Any) -> bool:
    return isinstance(model, nn.Module) and not isinstance(model, torch.jit.ScriptModule)
