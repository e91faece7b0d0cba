"""Metrics, meters and their callbacks."""

NAMES = {
    "bridge.metrics.accuracy": "_get_default_accuracy_args=get_default_topk",
    "bridge.metrics.percent_accuracy": "accuracy average_accuracy mean_average_accuracy",
    "bridge.metrics.overlap": """
        dice=pooled_dice iou=pooled_iou jaccard=pooled_iou f1_score=pooled_f1_score
    """,
    "bridge.metrics.fscore": "f1score precision=damped_precision recall=damped_recall",
    "bridge.metrics.confusion": """
        calculate_confusion_matrix_from_arrays calculate_confusion_matrix_from_tensors
        calculate_tp_fp_fn calculate_dice calculate_jaccard
    """,
    "bridge.metrics.meters": "Meter AverageValueMeter MovingAverageValueMeter MSEMeter",
    "bridge.metrics.class_meters": """
        APMeter mAPMeter AUCMeter ClassErrorMeter ConfusionMeter PrecisionRecallF1ScoreMeter
    """,
    "bridge.faces.v19.metrics.base": "MetricCallback MultiMetricCallback MeterMetricsCallback",
    "bridge.faces.v19.metrics.classification": """
        AccuracyCallback MapKCallback AUCCallback PrecisionRecallF1ScoreCallback
    """,
    "bridge.faces.v19.metrics.segmentation": """
        DiceCallback IouCallback JaccardCallback=IouCallback F1ScoreCallback
        MulticlassDiceMetricCallback MulticlassIOUMetricCallback
        MulticlassJaccardMetricCallback=MulticlassIOUMetricCallback
    """,
    "bridge.faces.v19.metrics.confusion": "ConfusionMatrixCallback",
}
