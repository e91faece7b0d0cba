"""Criteria, modules, optimizers, schedulers and models."""

NAMES = {
    "bridge.generations.v20.contrib.overlap": "BCEDiceLoss BCEIoULoss DiceLoss IoULoss",
    "bridge.contrib.losses.contrastive": """
        ContrastiveDistanceLoss ContrastiveEmbeddingLoss ContrastivePairwiseEmbeddingLoss
    """,
    "bridge.contrib.losses.cross_entropy": """
        MaskCrossEntropyLoss NaiveCrossEntropyLoss SymmetricCrossEntropyLoss
    """,
    "bridge.contrib.losses.embedding": "CircleLoss MarginLoss margin_loss",
    "bridge.contrib.losses.lovasz": """
        LovaszLossBinary LovaszLossMultiClass LovaszLossMultiLabel _lovasz_grad=jaccard_increments
        _lovasz_hinge=lovasz_hinge _lovasz_softmax=lovasz_softmax
    """,
    "bridge.contrib.losses.focal": """
        FocalLossBinary FocalLossMultiClass reduced_focal_loss sigmoid_focal_loss
    """,
    "bridge.contrib.losses.gan": "GradientPenaltyLoss MeanOutputLoss",
    "bridge.contrib.losses.pairs": """
        batch_all cosine_distance create_negative_mask euclidean_distance
    """,
    "bridge.contrib.losses.regression": "WingLoss wing_loss",
    "bridge.contrib.losses.triplet": """
        TripletLoss TripletLossV2 TripletMarginLossWithSampler TripletPairwiseEmbeddingLoss
        triplet_loss contrib.nn._EPS=EPS
    """,
    "bridge.generations.common.criterion": "HuberLoss",
    "bridge.contrib.layers.common": "Flatten GaussianNoise Lambda RMSNorm contrib.nn.Normalize",
    "bridge.contrib.layers.excitation": "cSE sSE scSE ChannelSqueezeAndSpatialExcitation=sSE",
    "bridge.contrib.layers.heads": "AdaCos ArcFace ArcMarginProduct CosFace CurricularFace SoftMax",
    "bridge.contrib.layers.linear": "NoisyFactorizedLinear NoisyLinear",
    "bridge.contrib.layers.pooling": "GlobalAvgPool2d GlobalConcatPool2d GlobalMaxPool2d",
    "bridge.contrib.layers.temporal": """
        LamaPooling TemporalAttentionPooling TemporalAvgPooling TemporalConcatPooling
        TemporalDropLastWrapper TemporalLastPooling TemporalMaxPooling get_pooling
        _get_pooling=get_pooling
    """,
    "bridge.contrib.models.sequential": "ResidualWrapper _process_additional_params=one_per_layer",
    "bridge.generations.v20.contrib.layers": """
        ConcurrentSpatialAndChannelSqueezeAndChannelExcitation SimpleConv SqueezeAndExcitation
        SubCenterArcFace
    """,
    "bridge.generations.v20.contrib.registered": """
        GlobalAttnPool2d GlobalAvgAttnPool2d GlobalConcatAttnPool2d GlobalMaxAttnPool2d Hydra
        CouplingLayer SquashingLayer SequentialNet get_convolution_net get_linear_net Lookahead
        ResnetEncoder
    """,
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
    "bridge.contrib.optimizers.lamb": "Lamb log_lamb_rs _log_lamb_rs=log_lamb_rs",
    "bridge.contrib.optimizers.projected": "AdamP SGDP",
    "bridge.contrib.optimizers.quasi_hyperbolic": "QHAdamW",
    "bridge.contrib.optimizers.rectified": "RAdam Ralamb",
    "bridge.contrib.schedulers": "BaseScheduler BatchScheduler OneCycleLRWithWarmup",
}

UNTIL = {
    "20.03.1": {"bridge.generations.v20.contrib.registered": "ResnetEncoder=Resnet34Encoder"},
    "20.06": {
        "bridge.generations.common.criterion": """
            MaskCrossEntropyLoss NaiveCrossEntropyLoss SymmetricCrossEntropyLoss
        """
    },
    "20.11": {
        "bridge.generations.v20.contrib.overlap": """
            BCEDiceLoss=PooledBCEDiceLoss BCEIoULoss=PooledBCEIoULoss DiceLoss=PooledDiceLoss
            IoULoss=PooledIoULoss
        """
    },
}

_OLD_CHECKPOINTS = "To load old checkpoints, copy Catalyst's model into your project instead."

LEFT_OUT = {
    "contrib.models.cv.segmentation.models": (
        f"Use ResnetUnet, ResnetLinknet or segmentation_models_pytorch. {_OLD_CHECKPOINTS}"
    ),
    "contrib.models.cv.classification": (
        f"Use the MobileNets of torchvision.models or timm. {_OLD_CHECKPOINTS}"
    ),
    "contrib.models.cv.encoders.mobilenetv2 contrib.models.cv.encoders._mobilenetv2": (
        f"Use timm.create_model(name, num_classes=0) or torchvision.models. {_OLD_CHECKPOINTS}"
    ),
    "contrib.models.nlp": (
        f"Use transformers.AutoModelForSequenceClassification. {_OLD_CHECKPOINTS}"
    ),
    """
    _flatten_binary_scores _flatten_probabilities _lovasz_hinge_flat _lovasz_softmax_flat
    contrib.nn.criterion.lovasz.isnan contrib.nn.criterion.lovasz.mean
    """: "Use the Lovász loss classes, or `_lovasz_hinge` and `_lovasz_softmax`.",
    "_create_margin_mask _skip_labels_mask": "Use MarginLoss or margin_loss.",
    "TORCH_BOOL": "Use torch.bool.",
    "_convert_label_to_similarity": "Use CircleLoss.",
    "_activation_fn _dropout_fn _layer_fn _normalization_fn": "Use SequentialNet.",
}
