"""Losses, layers, optimizers, schedulers and models."""

NAMES = {
    "bridge.contrib.losses.contrastive": """
        BarlowTwinsLoss ContrastiveDistanceLoss ContrastiveEmbeddingLoss
        ContrastivePairwiseEmbeddingLoss NTXentLoss SupervisedContrastiveLoss
    """,
    "bridge.contrib.losses.cross_entropy": """
        MaskCrossEntropyLoss NaiveCrossEntropyLoss SymmetricCrossEntropyLoss
    """,
    "bridge.contrib.losses.embedding": "CircleLoss MarginLoss margin_loss",
    "bridge.contrib.losses.focal": """
        FocalLossBinary FocalLossMultiClass reduced_focal_loss sigmoid_focal_loss
    """,
    "bridge.contrib.losses.gan": "GradientPenaltyLoss MeanOutputLoss",
    "bridge.contrib.losses.lovasz": """
        LovaszLossBinary LovaszLossMultiClass LovaszLossMultiLabel _lovasz_grad=jaccard_increments
        _lovasz_hinge=lovasz_hinge _lovasz_softmax=lovasz_softmax
    """,
    "bridge.contrib.losses.pairs": """
        batch_all cosine_distance create_negative_mask euclidean_distance
    """,
    "bridge.contrib.losses.ranking": """
        AdaptiveHingeLoss BPRLoss HingeLoss ListwiseLoss LogisticLoss PairwiseLoss Pointwise
        RocStarLoss WARPLoss
    """,
    "bridge.contrib.losses.region": """
        DiceLoss FocalTrevskyLoss IoULoss SmoothingDiceLoss TrevskyLoss
    """,
    "bridge.contrib.losses.regression": """
        CategoricalRegressionLoss HuberLossV0=HuberLoss QuantileRegressionLoss RSquareLoss
        WingLoss wing_loss
    """,
    "bridge.contrib.losses.triplet": """
        TripletLoss TripletLossV2 TripletMarginLossWithSampler TripletPairwiseEmbeddingLoss
        triplet_loss contrib.losses._EPS=EPS
    """,
    "bridge.contrib.layers.common": """
        Flatten GaussianNoise Lambda contrib.layers.Normalize RMSNorm ResidualBlock
    """,
    "bridge.contrib.layers.excitation": "cSE sSE scSE",
    "bridge.contrib.layers.heads": """
        AMSoftmax AdaCos ArcFace ArcMarginProduct CosFace CurricularFace SoftMax SubCenterArcFace
    """,
    "bridge.contrib.layers.linear": "FactorizedLinear",
    "bridge.contrib.layers.pooling": "GeM2d GlobalAvgPool2d GlobalConcatPool2d GlobalMaxPool2d",
    "bridge.contrib.layers.temporal": """
        LamaPooling TemporalAttentionPooling TemporalAvgPooling TemporalConcatPooling
        TemporalDropLastWrapper TemporalLastPooling TemporalMaxPooling _get_pooling=get_pooling
    """,
    "bridge.generations.v22.contrib.registered": """
        GlobalAttnPool2d GlobalAvgAttnPool2d GlobalConcatAttnPool2d GlobalMaxAttnPool2d Lookahead
        ResnetEncoder
    """,
    "bridge.contrib.models.mnist": "MnistBatchNormNet MnistSimpleNet",
    "bridge.generations.common.vision.classification": "get_resnet1d",
    "bridge.contrib.optimizers.lamb": "Lamb _log_lamb_rs=log_lamb_rs",
    "bridge.contrib.optimizers.projected": "AdamP SGDP",
    "bridge.contrib.optimizers.quasi_hyperbolic": "QHAdamW",
    "bridge.contrib.optimizers.rectified": "RAdam Ralamb",
    "bridge.contrib.schedulers": "BaseScheduler BatchScheduler",
    "bridge.generations.runners.schedulers": "OneCycleLRWithWarmup",
}

LEFT_OUT = {
    "WARP": "Use WARPLoss(max_num_trials)(outputs, targets).",
    "TORCH_BOOL": "Use torch.bool.",
    """
    _flatten_binary_scores _flatten_probabilities _lovasz_hinge_flat _lovasz_softmax_flat
    contrib.losses.lovasz.isnan contrib.losses.lovasz.mean
    """: "Use the Lovász loss classes, or `_lovasz_hinge` and `_lovasz_softmax`.",
    "_ce_with_logits": "Use torch.nn.functional.cross_entropy, which takes soft targets.",
    "_convert_label_to_similarity": "Use CircleLoss.",
    "_create_margin_mask _skip_labels_mask": "Use MarginLoss or margin_loss.",
}
