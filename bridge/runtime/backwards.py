"""Getting between a `backward` call and autograd, whoever makes the call."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from bridge.runtime import internals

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


@contextlib.contextmanager
def backwards_through(run: _Run) -> Iterator[None]:
    """As `BackwardsThrough`, but after every mode, and at no cost to torch's other calls."""
    thread = threading.get_ident()

    def run_outermost(losses: list[Tensor], backward: Callable[..., None], options: Any) -> None:
        is_outermost = threading.get_ident() == thread and not internals.is_in_backward()
        return run(losses, backward, options) if is_outermost else backward(losses)

    undo = internals.redirect_backward_passes(run_outermost)
    try:
        yield
    finally:
        undo()


def graph_of(losses: list[Tensor]) -> list[Any]:
    """The nodes of a backward pass. Those that end in a leaf have it as `variable`."""
    nodes: list[Any] = list(
        dict.fromkeys(loss.grad_fn for loss in losses if loss.grad_fn is not None)
    )
    seen = {None, *nodes}
    for node in nodes:
        for parent, _ in node.next_functions:
            if parent not in seen:
                seen.add(parent)
                nodes.append(parent)
    return nodes


def leaves_of(losses: list[Tensor]) -> set[Tensor]:
    """All that a backward pass gives a gradient, be it the runner's parameter or not."""
    return {node.variable for node in graph_of(losses) if hasattr(node, "variable")}
