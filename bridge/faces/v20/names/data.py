"""Samplers, datasets, readers and transforms."""

NAMES = {
    "bridge.data.balanced": "BalanceClassSampler",
}
