"""Samplers, datasets, readers and augmentors."""

_PACKAGE = "bridge.generations.v19.data"

NAMES = {
    "bridge.data.albumentations": "TensorToImage contrib.data.ToTensor=ImageToTensor",
    "bridge.data.augmentors": "Augmentor AugmentorCompose AugmentorKeys",
    "bridge.data.balanced": "BalanceClassSampler",
    "bridge.data.collate": "FilteringCollateFn",
    "bridge.data.datasets": "ListDataset MergeDataset NumpyDataset PathsDataset",
    "bridge.data.lists": "get_loader",
    "bridge.data.mixins": "BlurMixin FlareMixin RotateMixin",
    "bridge.data.readers": "ImageReader LambdaReader MaskReader ReaderSpec=IReader ScalarReader",
    "bridge.data.samplers": "DatasetFromSampler DistributedSamplerWrapper MiniEpochSampler",
    f"{_PACKAGE}.mixup": "compute_mixup_lambda mixup mixup_torch",
    "bridge.generations.experiments.readers": "ReaderCompose",
}

UNTIL = {
    "19.06.3": {f"{_PACKAGE}.samplers": "MiniEpochSampler=ShortMiniEpochSampler"},
    "19.08.6": {f"{_PACKAGE}.readers": "ScalarReader=UnlabelledScalarReader"},
    "19.10.2": {f"{_PACKAGE}.readers": "ImageReader"},
    "19.11.2": {f"{_PACKAGE}.readers": "ImageReader=OwnChannelsImageReader"},
    "19.11.4": {f"{_PACKAGE}.datasets": "ListDataset PathsDataset get_loader"},
    "20.01": {f"{_PACKAGE}.readers": "LambdaReader", f"{_PACKAGE}.samplers": "BalanceClassSampler"},
    "20.01.1": {f"{_PACKAGE}.readers": "Augmentor ImageReader MaskReader"},
}

LEFT_OUT = {
    "contrib.data.nlp data.nlp": "Tokenize with `transformers` in a dataset of your own.",
    "data.bytes": "Call OpenCV's `imencode` and `imdecode`.",
    "data.functional.read_image": "Use `catalyst.utils.imread`.",
    "data.mixin": "Call `numpy.bincount` from a function, and pass that in `mixins`.",
}
