"""Criteria, modules, optimizers, schedulers and models."""

NAMES = {
    "bridge.contrib.losses.activated": "BCEDiceLoss BCEIoULoss DiceLoss IoULoss",
    "bridge.contrib.losses.embedding": "CenterLoss CenterLossFunc",
    "bridge.contrib.losses.focal": """
        FocalLossBinary FocalLossMultiClass reduced_focal_loss sigmoid_focal_loss
    """,
    "bridge.contrib.losses.lovasz": """
        LovaszLossBinary LovaszLossMultiClass LovaszLossMultiLabel _lovasz_grad=jaccard_increments
        _lovasz_hinge=lovasz_hinge _lovasz_softmax=lovasz_softmax
    """,
    "bridge.contrib.losses.regression": "WingLoss wing_loss",
    "bridge.faces.v19.contrib.criterion": """
        ContrastiveDistanceLoss ContrastiveEmbeddingLoss HuberLoss NaiveCrossEntropyLoss
    """,
    "bridge.contrib.layers.common": "Flatten Lambda",
    "bridge.contrib.layers.linear": "NoisyFactorizedLinear NoisyLinear",
    "bridge.contrib.layers.pooling": "GlobalAvgPool2d GlobalConcatPool2d GlobalMaxPool2d",
    "bridge.contrib.layers.temporal": """
        TemporalAvgPooling TemporalDropLastWrapper TemporalLastPooling TemporalMaxPooling
    """,
    "bridge.faces.v19.contrib.temporal": """
        LamaPooling TemporalAttentionPooling TemporalConcatPooling get_pooling
    """,
    "bridge.faces.v19.contrib.registered": """
        GlobalAttnPool2d GlobalAvgAttnPool2d GlobalConcatAttnPool2d GlobalMaxAttnPool2d
        CouplingLayer SquashingLayer SequentialNet get_convolution_net get_linear_net Lookahead
    """,
    "bridge.contrib.models.sequential": "ResidualWrapper _process_additional_params=one_per_layer",
    "bridge.contrib.optimizers.lamb": "Lamb log_lamb_rs",
    "bridge.contrib.optimizers.quasi_hyperbolic": "QHAdamW",
    "bridge.contrib.optimizers.rectified": "RAdam",
    "bridge.contrib.schedulers": "BaseScheduler BatchScheduler OneCycleLRWithWarmup",
}

_OLD_CHECKPOINTS = "To load old checkpoints, copy Catalyst's model into your project instead."

LEFT_OUT = {
    "contrib.models.segmentation": (
        f"Use segmentation_models_pytorch (Unet, Linknet, FPN, PSPNet). {_OLD_CHECKPOINTS}"
    ),
    "contrib.models.classification": (
        f"Use the MobileNets of torchvision.models or timm. {_OLD_CHECKPOINTS}"
    ),
    "contrib.models.encoder": (
        f"Use timm.create_model(name, num_classes=0) or torchvision.models. {_OLD_CHECKPOINTS}"
    ),
    """
    _flatten_binary_scores _flatten_probabilities _lovasz_hinge_flat _lovasz_softmax_flat
    contrib.criterion.lovasz.isnan contrib.criterion.lovasz.mean
    """: "Use the Lovász loss classes, or `_lovasz_hinge` and `_lovasz_softmax`.",
}
