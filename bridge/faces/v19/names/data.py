"""Samplers, datasets, readers and augmentors."""

NAMES = {
    "bridge.data.collate": "FilteringCollateFn",
    "bridge.faces.v19.data.samplers": "BalanceClassSampler",
}
