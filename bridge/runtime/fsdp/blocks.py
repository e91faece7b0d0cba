"""Splits a model into the blocks that FSDP gathers, each for the length of one call."""

from collections import Counter
from collections.abc import Iterator

from torch import nn


def callable_parts(model: nn.Module) -> list[nn.Module]:
    """Return the model itself, or the members of a dict or list of models."""
    if type(model).forward is not nn.Module.forward or not _is_container(model):
        return [model]
    return list(dict.fromkeys(part for child in model.children() for part in callable_parts(child)))


def blocks_of(model: nn.Module) -> list[nn.Module]:
    """Return the layers in each model's containers, then the model for the rest of its weights."""
    blocks = []
    for part in callable_parts(model):
        uses = _uses(part)
        for member in _listed_in(part):
            own = _uses(member)
            # A layer whose weights are tied to another's cannot be a block of its own.
            if own and all(uses[parameter] == count for parameter, count in own.items()):
                blocks.append(member)
        blocks += [part] if uses else []
    return blocks


def _is_container(module: nn.Module) -> bool:
    return isinstance(module, nn.Sequential | nn.ModuleList | nn.ModuleDict)


def _listed_in(module: nn.Module) -> Iterator[nn.Module]:
    for child in module.children():
        if _is_container(module) and not _is_container(child):
            if type(child).forward is not nn.Module.forward:
                yield child
        else:
            yield from _listed_in(child)


def _uses(module: nn.Module) -> Counter[nn.Parameter]:
    return Counter(parameter for _, parameter in module.named_parameters(remove_duplicate=False))
