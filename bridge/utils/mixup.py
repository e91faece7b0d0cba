"""Mixup (Zhang et al., 2018) of each row of a batch with the next."""

import numpy as np
import torch

from bridge.errors import UsageError


def mixup_batch(
    batch: list[torch.Tensor], alpha: float = 0.2, mode: str = "replace"
) -> list[torch.Tensor]:
    """Mix every tensor of the list, in place, with one Beta(alpha, alpha) weight per row.

    `mode="add"` appends the mixed rows instead. With `alpha=0` nothing is mixed or drawn.
    """
    if alpha < 0:
        raise UsageError(f"alpha must be 0 or more, not {alpha}")
    if mode not in ("add", "replace"):
        raise UsageError(f"mode must be 'add' or 'replace', not {mode!r}")
    rows = len(batch[0])
    drawn = np.random.beta(alpha, alpha, rows) if alpha > 0 else np.ones(rows)
    weights = torch.from_numpy(drawn.astype(np.float32))
    for position, tensor in enumerate(batch):
        own = weights.to(tensor.device).view(rows, *[1] * (tensor.ndim - 1))
        mixed = tensor * own + tensor.roll(-1, dims=0) * (1 - own)
        batch[position] = mixed if mode == "replace" else torch.cat([tensor, mixed])
    return batch
