"""Criteria, modules, optimizers, schedulers and models."""

NAMES = {
    "bridge.generations.v19.contrib.overlap": "BCEDiceLoss BCEIoULoss DiceLoss IoULoss",
    "bridge.contrib.losses.contrastive": """
        ContrastiveDistanceLoss ContrastiveEmbeddingLoss ContrastivePairwiseEmbeddingLoss
    """,
    "bridge.contrib.losses.embedding": "CenterLoss CenterLossFunc MarginLoss margin_loss",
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
        TripletLoss TripletLossV2 TripletPairwiseEmbeddingLoss triplet_loss
        contrib.criterion._EPS=EPS contrib.nn._EPS=EPS
    """,
    "bridge.generations.common.criterion": """
        HuberLoss MaskCrossEntropyLoss NaiveCrossEntropyLoss SymmetricCrossEntropyLoss
    """,
    "bridge.contrib.layers.common": """
        Flatten Lambda RMSNorm contrib.modules.Normalize contrib.nn.Normalize
    """,
    "bridge.contrib.layers.linear": "NoisyFactorizedLinear NoisyLinear",
    "bridge.contrib.layers.pooling": "GlobalAvgPool2d GlobalConcatPool2d GlobalMaxPool2d",
    "bridge.contrib.layers.temporal": """
        LamaPooling TemporalAttentionPooling TemporalAvgPooling TemporalConcatPooling
        TemporalDropLastWrapper TemporalLastPooling TemporalMaxPooling get_pooling
    """,
    "bridge.contrib.models.sequential": "ResidualWrapper _process_additional_params=one_per_layer",
    "bridge.generations.v19.contrib.registered": """
        GlobalAttnPool2d GlobalAvgAttnPool2d GlobalConcatAttnPool2d GlobalMaxAttnPool2d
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
        RESNET_PARAMS contrib.models.segmentation.ResnetEncoder
        contrib.models.cv.segmentation.ResnetEncoder
    """,
    "bridge.generations.common.vision.specs": "ResnetUnetSpec UnetMetaSpec UnetSpec",
    "bridge.generations.common.vision.nets": """
        FPNUnet Linknet PSPnet ResnetFPNUnet ResnetLinknet ResnetPSPnet ResnetUnet Unet
    """,
    "bridge.contrib.optimizers.lamb": "Lamb log_lamb_rs",
    "bridge.contrib.optimizers.quasi_hyperbolic": "QHAdamW",
    "bridge.contrib.optimizers.rectified": "RAdam Ralamb",
    "bridge.contrib.schedulers": "BaseScheduler BatchScheduler OneCycleLRWithWarmup",
    "torch.optim.lr_scheduler": "OneCycleLR",
}

UNTIL = {
    "19.08.3": {
        "bridge.generations.v19.contrib.early_nets": "SequentialNet=RectifiedSequentialNet"
    },
    "19.08.8": {
        "bridge.generations.v19.contrib.frozen_resnets": """
            ResnetFPNUnet ResnetLinknet ResnetPSPnet ResnetUnet ResnetUnetSpec
            contrib.models.segmentation.ResnetEncoder contrib.models.cv.segmentation.ResnetEncoder
        """
    },
    "19.09.1": {
        "bridge.generations.v19.contrib.temporal": """
            LamaPooling=AllButLastLamaPooling TemporalAttentionPooling=PointwiseAttentionPooling
        """
    },
    "19.09.2": {
        "bridge.generations.v19.contrib.early_nets": """
            get_convolution_net=get_switched_convolution_net get_linear_net=get_switched_linear_net
        """
    },
    "19.09.4": {
        "bridge.generations.v19.contrib.early_nets": """
            CouplingLayer SequentialNet get_convolution_net get_linear_net
        """
    },
    "19.09.5": {"bridge.generations.v19.contrib.overlap": "BCEDiceLoss=UnweightedBCEDiceLoss"},
    "19.10.1": {"bridge.contrib.schedulers": "OneCycleLR=OneCycleLRWithWarmup"},
    "19.12.2": {
        "bridge.generations.common.criterion": """
            ContrastiveDistanceLoss ContrastiveEmbeddingLoss HuberLoss=ElementwiseHuberLoss
        """
    },
    "20.01.1": {
        "bridge.generations.v19.contrib.temporal": """
            LamaPooling TemporalAttentionPooling TemporalConcatPooling get_pooling
        """
    },
}

_OLD_CHECKPOINTS = "To load old checkpoints, copy Catalyst's model into your project instead."

LEFT_OUT = {
    """
    contrib.models.segmentation.models contrib.models.cv.segmentation.models
    contrib.models.segmentation.mobileunet contrib.models.segmentation.resnetunet
    """: f"Use ResnetUnet, ResnetLinknet or segmentation_models_pytorch. {_OLD_CHECKPOINTS}",
    "contrib.models.classification contrib.models.cv.classification": (
        f"Use the MobileNets of torchvision.models or timm. {_OLD_CHECKPOINTS}"
    ),
    """
    contrib.models.encoder.mobilenet contrib.models.encoder.mobilenetv2
    contrib.models.cv.encoders.mobilenetv2 contrib.models.cv.encoders._mobilenetv2
    """: f"Use timm.create_model(name, num_classes=0) or torchvision.models. {_OLD_CHECKPOINTS}",
    "contrib.models.nlp": (
        f"Use transformers.AutoModelForSequenceClassification. {_OLD_CHECKPOINTS}"
    ),
    "contrib.criterion.bcece contrib.criterion.focal_loss contrib.criterion.unet": (
        "Only 19.06.3 had this module, as a leftover that nothing imported. Use FocalLossBinary, "
        "BCEIoULoss or torch's losses, or copy the module into your project."
    ),
    """
    _flatten_binary_scores _flatten_probabilities _lovasz_hinge_flat _lovasz_softmax_flat
    contrib.criterion.lovasz.isnan contrib.criterion.lovasz.mean
    contrib.nn.criterion.lovasz.isnan contrib.nn.criterion.lovasz.mean
    """: "Use the Lovász loss classes, or `_lovasz_hinge` and `_lovasz_softmax`.",
    "_create_margin_mask _skip_labels_mask": "Use MarginLoss or margin_loss.",
}
