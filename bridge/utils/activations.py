"""Activations by the name of their `torch.nn` class."""

from collections.abc import Callable

from torch import Tensor, nn

from bridge.base.lookup import MissingKeyError
from bridge.errors import suggest


def get_activation_fn(activation: str | None = None) -> Callable[[Tensor], Tensor]:
    """Return the `torch.nn` activation of that name; None and `"none"` give the identity."""
    if activation is None or activation.lower() == "none":
        return nn.Identity()
    if not hasattr(nn, activation):
        known = nn.modules.activation.__all__
        raise MissingKeyError(f"`{activation}` is not in torch.nn", fix=suggest(activation, known))
    return getattr(nn, activation)()
