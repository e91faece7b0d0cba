"""Samplers, datasets, readers and transforms."""

NAMES = {
    "bridge.data.augmentors": "Augmentor AugmentorCompose AugmentorKeys",
    "bridge.data.balanced": "BalanceClassSampler DynamicBalanceClassSampler",
    "bridge.data.batches": "BalanceBatchSampler BatchBalanceClassSampler DynamicLenBatchSampler",
    "bridge.data.collate": "FilteringCollateFn",
    "bridge.data.datasets": """
        ImageFolderDataset ListDataset MergeDataset MetricLearningTrainDataset NumpyDataset
        PathsDataset QueryGalleryDataset SelfSupervisedDatasetWrapper
    """,
    "bridge.data.lists": "get_loader",
    "bridge.data.loaders": "BatchLimitLoaderWrapper BatchPrefetchLoaderWrapper ILoaderWrapper",
    "bridge.data.readers": """
        IReader ImageReader LambdaReader MaskReader NiftiReader ReaderCompose ScalarReader
    """,
    "bridge.data.samplers": "DatasetFromSampler DistributedSamplerWrapper MiniEpochSampler",
    "bridge.data.shares": "BatchSamplerShard prepare_ddp_loader",
    "bridge.data.transforms": """
        Compose ImageToTensor NormalizeImage image_to_tensor normalize_image
        ToTensor=ImageToTensor to_tensor=image_to_tensor
        data.Normalize=NormalizeImage data.normalize=normalize_image
    """,
    "bridge.data.triplets": """
        AllTripletsSampler HardClusterSampler IInbatchTripletSampler InBatchTripletsSampler
        TLabels TTriplets TTripletsIds convert_labels2list find_value_ids HardTripletsSampler
    """,
    "bridge.data.vision.archives": "download_and_extract_archive download_url",
    "bridge.data.vision.base": "StandardTransform VisionDataset",
    "bridge.data.vision.cifar": "CIFAR10 CIFAR100 Cifar10MLDataset CifarQGDataset",
    "bridge.data.vision.mnist": """
        MNIST MnistMLDataset MnistQGDataset PartialMNIST read_sn3_pascalvincent_tensor
    """,
}

UNTIL = {
    "21.03": {"bridge.data.loaders": "BatchLimitLoaderWrapper=RestartingLimitLoaderWrapper"},
    "21.10": {"bridge.generations.common.mnist": "MNIST MnistMLDataset MnistQGDataset"},
}

LEFT_OUT = {
    """
    contrib.datasets.cv contrib.datasets.imagenette contrib.datasets.imagewang
    contrib.datasets.imagewoof contrib.datasets.misc_cv
    """: "Fetch the images, and read them with `ImageFolderDataset`.",
    "contrib.datasets.cv.imagecar contrib.datasets.imagecar": (
        "Fetch the files, and read them with `ListDataset`, `ImageReader` and `MaskReader`."
    ),
    "contrib.datasets.market1501": (
        "Fetch the images, and subclass `MetricLearningTrainDataset` or `QueryGalleryDataset`."
    ),
    "contrib.datasets.movielens": "Fetch the ratings from GroupLens, and read them with pandas.",
}
