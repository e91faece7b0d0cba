"""The mixup functions of 19.06.3, which mix each row with the next."""

from typing import Any

import numpy as np
import torch

from bridge.errors import UsageError


def compute_mixup_lambda(bs: int, alpha: float, share_lambda: bool = True) -> Any:
    """One Beta(alpha, alpha) weight, or a column of them."""
    if share_lambda:
        return np.random.beta(alpha, alpha)
    return np.random.beta(alpha, alpha, (bs, 1)).astype(np.float32)


def _weight(rows: int, given: Any, alpha: float | None, shared: bool) -> Any:
    if given is not None:
        return given
    if alpha is None:
        raise UsageError("mixup needs `lambda_` or `alpha`")
    return compute_mixup_lambda(rows, alpha, shared)


def mixup(
    x: np.ndarray, lambda_: Any = None, alpha: float | None = None, share_lambda: bool = True
) -> np.ndarray:
    own = _weight(len(x), lambda_, alpha, share_lambda)
    return own * x + (1.0 - own) * np.roll(x, -1, axis=0)


def mixup_torch(
    x: torch.Tensor, lambda_: Any = None, alpha: float | None = None, share_lambda: bool = True
) -> torch.Tensor:
    """No gradient flows to the row that is mixed in."""
    own = _weight(len(x), lambda_, alpha, share_lambda)
    if isinstance(own, np.ndarray):
        own = torch.from_numpy(own).to(x.device)
    return own * x + (1.0 - own) * x.detach().roll(-1, dims=0)
