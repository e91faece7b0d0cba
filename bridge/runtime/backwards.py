"""Getting between a `backward` call and autograd, whoever makes the call."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_Run = Callable[[list[Tensor], Callable[..., None], Mapping[str, Any]], None]


class BackwardsThrough(TorchFunctionMode):
    """Sends every `backward` call through a function, also a bare one in the user's code.

    The function gets the losses, the call to make with them or with scaled ones, and its keywords.
    """

    def __init__(self, run: _Run) -> None:
        super().__init__()
        self._run = run

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is Tensor.backward:
            return self._run([args[0]], lambda scaled: func(*scaled, *args[1:], **kwargs), kwargs)
        if func is torch.autograd.backward:
            losses = [args[0]] if isinstance(args[0], Tensor) else list(args[0])
            return self._run(losses, lambda scaled: func(scaled, *args[1:], **kwargs), kwargs)
        return func(*args, **kwargs)


def graph_of(losses: list[Tensor]) -> list[Any]:
    """The nodes of a backward pass. Those that end in a leaf have it as `variable`."""
    waiting: list[Any] = [loss.grad_fn for loss in losses]
    nodes: dict[Any, None] = {}
    while waiting:
        node = waiting.pop()
        if node is not None and node not in nodes:
            nodes[node] = None
            waiting += (parent for parent, _ in node.next_functions)
    return list(nodes)


def leaves_of(losses: list[Tensor]) -> set[Tensor]:
    """All that a backward pass gives a gradient, be it the runner's parameter or not."""
    return {node.variable for node in graph_of(losses) if hasattr(node, "variable")}
