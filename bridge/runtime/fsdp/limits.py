"""Refuses, before the first step, what would train differently if it were sharded."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from torch import nn, optim

from bridge.errors import UnsupportedError
from bridge.runtime import internals
from bridge.runtime.fsdp.blocks import callable_parts
from bridge.utils.optimizers import stepped_by

# These update each element on its own, and keep all their state in `state`.
_ELEMENTWISE = (
    *(optim.SGD, optim.Adam, optim.AdamW, optim.Adamax, optim.NAdam, optim.RAdam),
    *(optim.RMSprop, optim.Adagrad, optim.Adadelta),
)


def cannot_shard(problem: str) -> UnsupportedError:
    return UnsupportedError(
        f"this run cannot be sharded: {problem}",
        fix="pass --trainer.strategy ddp, which keeps the whole model on each rank",
    )


def refuse_unfit_components(model: nn.Module, optimizers: list[Any]) -> None:
    if problem := next(_problems(model, optimizers), None):
        raise cannot_shard(problem)


def _problems(model: nn.Module, optimizers: list[Any]) -> Iterator[str]:
    owners = Counter(parameter for part in callable_parts(model) for parameter in part.parameters())
    for name, parameter in model.named_parameters():
        if owners[parameter] != 1:
            yield f"`{name}` belongs to {owners[parameter]} models, not to one"
        if parameter.ndim == 0:
            yield f"`{name}` is a scalar, where a shape of (1,) would do"
        if internals.count_gradient_hooks(parameter):
            yield f"`{name}` has a gradient hook, which its shards would not call"
    for name, module in model.named_modules():
        if isinstance(module, nn.Embedding | nn.EmbeddingBag) and module.sparse:
            yield f"`{name}` has sparse gradients"
    for optimizer in optimizers:
        if (kind := type(optimizer)) not in _ELEMENTWISE:
            known = ", ".join(allowed.__name__ for allowed in _ELEMENTWISE)
            yield f"{kind.__module__}.{kind.__name__} is none of torch's {known}"
        if any(parameter not in owners for parameter in stepped_by(optimizer)):
            yield "an optimizer trains parameters outside the runner's model"
