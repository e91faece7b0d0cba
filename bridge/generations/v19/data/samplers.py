"""Samplers in 19.x."""

from typing import Any

import numpy as np

from bridge.data import balanced, samplers


class BalanceClassSampler(balanced.BalanceClassSampler):
    """Gives each class equally many rows. A misspelt `mode` downsamples."""

    def _on_unknown_mode(self, mode: Any) -> None:
        self._notify_downsampling(mode)


class ShortMiniEpochSampler(samplers.MiniEpochSampler):
    """Never repeats rows to fill an epoch."""

    def _reorder(self) -> None:
        np.random.shuffle(self.indices)
