"""Samplers, datasets, readers and transforms."""

NAMES = {
    "bridge.data.balanced": "BalanceClassSampler DynamicBalanceClassSampler",
    "bridge.data.batches": "BalanceBatchSampler BatchBalanceClassSampler DynamicLenBatchSampler",
    "bridge.data.collate": "FilteringCollateFn",
    "bridge.data.datasets": """
        ImageFolderDataset ListDataset MergeDataset MetricLearningTrainDataset NumpyDataset
        PathsDataset QueryGalleryDataset SelfSupervisedDatasetWrapper
    """,
    "bridge.data.readers": "IReader ImageReader LambdaReader MaskReader ReaderCompose ScalarReader",
    "bridge.data.samplers": "DatasetFromSampler DistributedSamplerWrapper MiniEpochSampler",
    "bridge.data.transforms": """
        Compose ImageToTensor NormalizeImage image_to_tensor normalize_image
    """,
    "bridge.data.triplets": """
        AllTripletsSampler HardClusterSampler HardTripletsSampler IInbatchTripletSampler
        InBatchTripletsSampler TLabels TTriplets TTripletsIds convert_labels2list find_value_ids
    """,
    "bridge.data.vision.archives": "download_and_extract_archive download_url",
    "bridge.data.vision.base": "StandardTransform VisionDataset",
    "bridge.data.vision.cifar": "CIFAR10 CIFAR100 Cifar10MLDataset CifarQGDataset",
    "bridge.data.vision.mnist": """
        MNIST MnistMLDataset MnistQGDataset PartialMNIST read_sn3_pascalvincent_tensor
    """,
}

LEFT_OUT = {
    """
    contrib.datasets.imagenette contrib.datasets.imagewang contrib.datasets.imagewoof
    contrib.datasets.misc_cv
    """: "Fetch the images, and read them with `catalyst.contrib.data.ImageFolderDataset`.",
    "contrib.datasets.imagecar": (
        "Fetch the files, and read them with `ListDataset`, `ImageReader` and `MaskReader`."
    ),
    "contrib.datasets.market1501": (
        "Fetch the images, and subclass `MetricLearningTrainDataset` or `QueryGalleryDataset`."
    ),
    "contrib.datasets.movielens": "Fetch the ratings from GroupLens, and read them with pandas.",
}
