"""Metrics and their callbacks."""

NAMES = {
    "bridge.metrics.base": "IMetric ICallbackBatchMetric ICallbackLoaderMetric",
    "bridge.metrics.additive": """
        AdditiveMetric AdditiveValueMetric=AdditiveMetric FunctionalBatchMetric TopKMetric
    """,
    "bridge.metrics.inputs": """
        check_consistent_length process_recsys_components
        process_multiclass_components process_multilabel_components
    """,
    "bridge.metrics.accuracy": """
        accuracy multilabel_accuracy get_default_topk AccuracyMetric MultilabelAccuracyMetric
    """,
    "bridge.metrics.overlap": """
        dice iou trevsky get_segmentation_statistics _get_region_based_metrics=region_score
        _dice=dice_of_counts _iou=iou_of_counts _trevsky=trevsky_of_counts
    """,
    "bridge.faces.v22.metrics.base": """
        _IMetricCallback _MetricCallback BatchMetricCallback LoaderMetricCallback
        FunctionalBatchMetricCallback FunctionalMetricCallback
    """,
    "bridge.faces.v22.metrics.criterion": "CriterionCallback",
    "bridge.faces.v22.metrics.classification": """
        AccuracyCallback MultilabelAccuracyCallback
    """,
}
