"""Checks of arguments that several losses, layers and optimizers share."""

from collections.abc import Collection

from torch import Tensor

from bridge.errors import UsageError, suggest


def check_choice(argument: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise UsageError(f"`{argument}` cannot be {value!r}", fix=suggest(value, choices))


def check_same_shape(first: Tensor, second: Tensor) -> None:
    if first.shape != second.shape:
        raise UsageError(
            f"the two tensors must have one shape, not {list(first.shape)} and {list(second.shape)}"
        )
