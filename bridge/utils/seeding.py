"""Seeds the global random generators for every runner."""

import random

import numpy as np
import torch


def set_global_seed(seed: int) -> None:
    """Seed Python, NumPy and PyTorch, on every device.

    Not Lightning's `seed_everything`, which also makes later Trainers seed again.
    """
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
