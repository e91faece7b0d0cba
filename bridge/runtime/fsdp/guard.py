"""Makes code that was written for unsharded parameters either work as before, or fail clearly."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from lightning_utilities import apply_to_collection
from torch import Tensor, nn
from torch.distributed.tensor import DTensor

from bridge.runtime import internals
from bridge.runtime.backwards import BackwardsThrough, leaves_of
from bridge.runtime.fsdp.limits import cannot_shard

_OUTSIDE_ITS_CALL = (
    "a parameter is used outside a call of its model or block, as in `model.encoder(x)`, a "
    "penalty on the weights, or an average of them"
)


class Guard(BackwardsThrough):
    """Checks the torch calls of a batch. `weight` scales this rank's gradients before the mean."""

    def __init__(self, blocks: list[nn.Module], sync_point: Callable[[str], object]) -> None:
        super().__init__(self._backward)
        self.weight = 1.0
        self._sync_point = sync_point
        self._gathered: dict[Tensor, str] = {}
        self._before_call: dict[nn.Module, list[tuple[int, float]]] = {}
        self._hooks: list[Any] = []
        for index, block in enumerate(blocks):
            name = f"block {index} ({type(block).__name__})"
            self._hooks += [  # around those of `fully_shard`
                block.register_forward_pre_hook(
                    functools.partial(self._check_same_block, name), prepend=True
                ),
                block.register_forward_pre_hook(functools.partial(self._enter, name)),
                block.register_forward_hook(self._leave, prepend=True),
            ]

    def close(self) -> None:
        for hook in self._hooks:
            hook.remove()

    def _check_same_block(self, name: str, *_: Any) -> None:
        """Check that all ranks call this block, or they would mix up blocks of equal size."""
        self._sync_point(f"calls {name}")

    def _enter(self, name: str, block: nn.Module, _: Any) -> None:
        self._gathered |= {
            parameter: f"{name}.{key}" for key, parameter in _unsharded_parameters(block).items()
        }
        self._before_call[block] = _fingerprint(block)

    def _leave(self, block: nn.Module, _: Any, output: Any) -> Any:
        if _fingerprint(block) != self._before_call[block]:
            raise cannot_shard("a forward pass changes its own weights, as `max_norm` does")
        return apply_to_collection(output, Tensor, _safe_to_change, allow_frozen=True)

    def _backward(self, losses: list[Tensor], backward: Callable[..., None], _: Any) -> None:
        leaves = leaves_of(losses)
        if any(isinstance(leaf, DTensor) for leaf in leaves):
            raise cannot_shard(_OUTSIDE_ITS_CALL)
        reached = [name for parameter, name in self._gathered.items() if parameter in leaves]
        self._sync_point(f"has a loss that reaches certain parameters\n{reached}")
        weighted = [
            parameter
            for parameter in self._gathered
            if parameter.requires_grad and self.weight != 1
        ]
        hooks = [
            parameter.register_hook(lambda gradient: gradient * self.weight)
            for parameter in weighted
        ]
        try:
            backward(losses)
        finally:
            for hook in hooks:
                hook.remove()
        # `fully_shard` clears each gradient that it has reduced.
        if any(parameter.grad is not None for parameter in self._gathered):
            raise cannot_shard("a loss reaches a block by no tensor that the model returned")

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if _is_unusual_backward(func, kwargs or {}):
            raise cannot_shard("it uses `autograd.grad`, `create_graph` or `backward(inputs=...)`")
        try:
            # Setting `.data` of a sharded tensor would do nothing.
            if _sets_data(func) and isinstance(args[0], DTensor):
                return args[0].detach().copy_(args[1].detach())
            result = super().__torch_function__(func, types, args, kwargs)
        except (RuntimeError, AssertionError) as error:
            if "mixed torch.Tensor and DTensor" in str(error):
                raise cannot_shard(_OUTSIDE_ITS_CALL) from error
            raise
        # A scalar, such as a norm, must cover all shards.
        if isinstance(result, DTensor) and result.ndim == 0:
            self._sync_point("measures parameters or gradients")
            return result.full_tensor()
        return result


def _is_unusual_backward(func: Any, options: dict[str, Any]) -> bool:
    if func is Tensor.backward or func is torch.autograd.backward:
        inputs = options.get("inputs")
        return isinstance(inputs, Tensor) or bool(inputs or options.get("create_graph"))
    return func is torch.autograd.grad


def _sets_data(func: Any) -> bool:
    return getattr(func, "__self__", None) is Tensor.data and func.__name__ == "__set__"


def _safe_to_change(output: Tensor) -> Tensor:
    """Clone a view, since changing it in place would drop FSDP's hook for the backward pass."""
    return output.clone() if output.requires_grad and internals.is_view(output) else output


def _unsharded_parameters(block: nn.Module) -> dict[str, nn.Parameter]:
    return {
        name: parameter
        for name, parameter in block.named_parameters()
        if not isinstance(parameter, DTensor)
    }


def _fingerprint(block: nn.Module) -> list[tuple[int, float]]:
    weights = [parameter.detach() for parameter in _unsharded_parameters(block).values()]
    sums = torch.stack([weight.nansum().double() for weight in weights]).tolist() if weights else []
    return [(weight.data_ptr(), total) for weight, total in zip(weights, sums, strict=True)]
