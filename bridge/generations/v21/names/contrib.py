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
        triplet_loss contrib.losses._EPS=EPS contrib.nn._EPS=EPS
    """,
    "bridge.contrib.layers.common": """
        Flatten GaussianNoise Lambda RMSNorm ResidualBlock
        contrib.layers.Normalize contrib.nn.Normalize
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
    "bridge.generations.v21.contrib.registered": """
        GlobalAttnPool2d GlobalAvgAttnPool2d GlobalConcatAttnPool2d GlobalMaxAttnPool2d Lookahead
        Hydra ResnetEncoder SequentialNet get_convolution_net get_linear_net
    """,
    "torch.nn": "HuberLoss",
    "bridge.contrib.models.sequential": "ResidualWrapper _process_additional_params=one_per_layer",
    "bridge.contrib.models.mnist": "MnistBatchNormNet MnistSimpleNet",
    "bridge.contrib.models.segmentation.layers": "ABN _get_block=conv_stack _upsample=resize",
    "bridge.contrib.models.segmentation.blocks": """
        DecoderBlock DecoderConcatBlock DecoderSumBlock EncoderBlock EncoderDownsampleBlock
        EncoderUpsampleBlock
    """,
    "bridge.contrib.models.segmentation.pyramids": """
        Conv3x3GNReLU DecoderFPNBlock PSPBlock PyramidBlock SegmentationBlock
    """,
    "bridge.contrib.models.segmentation.encoders": """
        BridgeSpec EncoderSpec UnetBridge UnetEncoder _take=take
    """,
    "bridge.contrib.models.segmentation.decoders": "DecoderSpec FPNDecoder PSPDecoder UNetDecoder",
    "bridge.contrib.models.segmentation.heads": "FPNHead HeadSpec UnetHead",
    "bridge.generations.common.vision.stages": """
        RESNET_PARAMS contrib.models.cv.segmentation.ResnetEncoder
    """,
    "bridge.generations.common.vision.specs": "ResnetUnetSpec UnetMetaSpec UnetSpec",
    "bridge.generations.common.vision.nets": """
        FPNUnet Linknet PSPnet ResnetFPNUnet ResnetLinknet ResnetPSPnet ResnetUnet Unet
    """,
    "bridge.generations.common.vision.classification": "get_resnet1d",
    "bridge.contrib.optimizers.lamb": "Lamb _log_lamb_rs=log_lamb_rs",
    "bridge.contrib.optimizers.projected": "AdamP SGDP",
    "bridge.contrib.optimizers.quasi_hyperbolic": "QHAdamW",
    "bridge.contrib.optimizers.rectified": "RAdam Ralamb",
    "bridge.contrib.schedulers": "BaseScheduler BatchScheduler",
    "bridge.generations.runners.schedulers": "OneCycleLRWithWarmup",
}

UNTIL = {
    "21.05": {"bridge.generations.common.criterion": "HuberLoss"},
    "21.10": {"bridge.generations.v21.contrib.criterion": "SupervisedContrastiveLoss"},
}

LEFT_OUT = {
    """
    _flatten_binary_scores _flatten_probabilities _lovasz_hinge_flat _lovasz_softmax_flat
    contrib.losses.lovasz.isnan contrib.losses.lovasz.mean
    contrib.nn.criterion.lovasz.isnan contrib.nn.criterion.lovasz.mean
    """: "Use the Lovász loss classes, or `_lovasz_hinge` and `_lovasz_softmax`.",
    "_create_margin_mask _skip_labels_mask": "Use MarginLoss or margin_loss.",
    "TORCH_BOOL": "Use torch.bool.",
    "_convert_label_to_similarity": "Use CircleLoss.",
    "_activation_fn _dropout_fn _layer_fn _normalization_fn": "Use SequentialNet.",
    "WARP": "Use WARPLoss(max_num_trials)(outputs, targets).",
    "_ce_with_logits": "Use torch.nn.functional.cross_entropy, which takes soft targets.",
}
