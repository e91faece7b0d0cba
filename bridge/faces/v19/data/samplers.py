"""Samplers in 19.x."""

from typing import Any

from bridge.data import balanced


class BalanceClassSampler(balanced.BalanceClassSampler):
    """Gives each class equally many rows. A misspelt `mode` downsamples."""

    def _on_unknown_mode(self, mode: Any) -> None:
        self._notify_downsampling(mode)
