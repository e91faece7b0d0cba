"""Samplers, datasets, readers and transforms."""

_PACKAGE = "bridge.generations.v20.data"

NAMES = {
    "bridge.data.albumentations": """
        ImageToTensor TensorToImage contrib.data.cv.transforms.tensor.ToTensor=ImageToTensor
    """,
    "bridge.data.augmentors": "Augmentor AugmentorCompose AugmentorKeys",
    "bridge.data.balanced": "BalanceClassSampler DynamicBalanceClassSampler",
    "bridge.data.batches": "BalanceBatchSampler DynamicLenBatchSampler",
    "bridge.data.collate": "FilteringCollateFn",
    "bridge.data.datasets": """
        ImageFolderDataset ListDataset MergeDataset MetricLearningTrainDataset NumpyDataset
        PathsDataset QueryGalleryDataset
    """,
    "bridge.data.lists": "get_loader get_native_batch_from_loader get_native_batch_from_loaders",
    "bridge.data.loaders": """
        BatchLimitLoaderWrapper=RestartingLimitLoaderWrapper BatchPrefetchLoaderWrapper
        ILoaderWrapper
    """,
    "bridge.data.mixins": "BlurMixin FlareMixin RotateMixin",
    "bridge.data.readers": """
        IReader ImageReader LambdaReader MaskReader ReaderSpec=IReader ScalarReader
    """,
    "bridge.data.samplers": "DatasetFromSampler DistributedSamplerWrapper MiniEpochSampler",
    "bridge.data.transforms": """
        Compose ToTensor=ImageToTensor to_tensor=image_to_tensor
        contrib.data.Normalize=NormalizeImage contrib.data.normalize=normalize_image
        data.Normalize=NormalizeImage data.normalize=normalize_image
    """,
    "bridge.data.triplets": """
        AllTripletsSampler HardClusterSampler IInbatchTripletSampler InBatchTripletsSampler
        TLabels TTriplets TTripletsIds convert_labels2list find_value_ids
    """,
    "bridge.data.vision.archives": """
        calculate_md5 check_integrity=is_intact check_md5 download_and_extract_archive download_url
        extract_archive
    """,
    "bridge.data.vision.mnist": "open_maybe_compressed_file read_sn3_pascalvincent_tensor",
    "bridge.generations.experiments.readers": "ReaderCompose",
    "bridge.generations.common.mnist": """
        MNIST MnistMLDataset MnistQGDataset get_int read_image_file read_label_file
    """,
    f"{_PACKAGE}.triplets": "HardTripletsSampler",
}

UNTIL = {
    "20.07": {
        f"{_PACKAGE}.transforms": "contrib.data.cv.transforms.torch.ToTensor",
        f"{_PACKAGE}.triplets": "HardTripletsSampler=FirstHardTripletsSampler",
    },
    "20.09.1": {
        "bridge.generations.common.mnist": """
            MnistMLDataset=AllDigitsMLDataset MnistQGDataset=AllDigitsQGDataset
        """
    },
}

LEFT_OUT = {
    "contrib.data.nlp data.nlp": "Tokenize with `transformers` in a dataset of your own.",
    "OneOfPerBatch OneOfPerSample": "Use kornia's `AugmentationSequential(..., random_apply=1)`.",
    "contrib.datasets.cv": "Fetch the images, and read them with `ImageFolderDataset`.",
    "contrib.datasets.movielens": "Fetch the ratings from GroupLens, and read them with pandas.",
    "gen_bar_updater": "`download_url` shows its own progress.",
}
