"""Samplers, datasets, readers and transforms."""

NAMES = {
    "bridge.data.balanced": "BalanceClassSampler DynamicBalanceClassSampler",
    "bridge.data.collate": "FilteringCollateFn",
}
