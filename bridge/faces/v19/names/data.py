"""Samplers, datasets, readers and augmentors."""

NAMES = {
    "bridge.data.collate": "FilteringCollateFn",
    "bridge.data.datasets": "MergeDataset",
    "bridge.data.readers": "ReaderSpec=IReader ScalarReader",
    "bridge.data.samplers": "MiniEpochSampler",
    "bridge.data.transforms": "AugmentorKeys",
    "bridge.faces.v19.data.datasets": "ListDataset PathsDataset get_loader",
    "bridge.faces.v19.data.readers": "Augmentor ImageReader LambdaReader MaskReader ReaderCompose",
    "bridge.faces.v19.data.samplers": "BalanceClassSampler",
}

LEFT_OUT = {
    "contrib.mixin": "Call albumentations from a function, and pass that in `mixins`.",
    "data.__main__ contrib.__main__ contrib.scripts": (
        "The `catalyst-data` and `catalyst-contrib` commands prepare files, not runs. Use "
        "`catalyst.utils.dataset` and `catalyst.utils.pandas` from a script of your own."
    ),
}
