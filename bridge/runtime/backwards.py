"""Getting between a `backward` call and autograd, whoever makes the call."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


class BackwardsThrough(TorchFunctionMode):
    """Sends every `backward` call through a function, also a bare one in the user's code."""

    def __init__(self, run: Callable[[list[Tensor], Callable[..., None]], None]) -> None:
        super().__init__()
        self._run = run

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is Tensor.backward:
            return self._run([args[0]], lambda scaled: func(*scaled, *args[1:], **kwargs))
        if func is torch.autograd.backward:
            losses = [args[0]] if isinstance(args[0], Tensor) else list(args[0])
            return self._run(losses, lambda scaled: func(scaled, *args[1:], **kwargs))
        return func(*args, **kwargs)


def leaves_of(losses: list[Tensor]) -> set[Tensor]:
    """All that a backward pass gives a gradient, be it the runner's parameter or not."""
    waiting: list[Any] = [loss.grad_fn for loss in losses]
    seen, leaves = {None}, set()
    while waiting:
        node = waiting.pop()
        if node not in seen:
            seen.add(node)
            waiting += (parent for parent, _ in node.next_functions)
            if hasattr(node, "variable"):
                leaves.add(node.variable)
    return leaves
