"""Metrics, meters and their callbacks."""

NAMES = {
    "bridge.metrics.accuracy": "_get_default_accuracy_args=get_default_topk",
    "bridge.metrics.percent_accuracy": "accuracy average_accuracy mean_average_accuracy",
    "bridge.metrics.overlap": "f1_score=pooled_f1_score",
    "bridge.metrics.empty_masks": "dice=dice_or_two iou=iou_or_one jaccard=iou_or_one",
    "bridge.metrics.fscore": "f1score precision=lenient_precision recall=lenient_recall",
    "bridge.metrics.confusion": """
        calculate_confusion_matrix_from_arrays calculate_confusion_matrix_from_tensors
        calculate_tp_fp_fn calculate_dice calculate_jaccard
    """,
    "bridge.metrics.meters": "Meter AverageValueMeter MovingAverageValueMeter MSEMeter",
    "bridge.metrics.class_meters": """
        APMeter mAPMeter AUCMeter ClassErrorMeter ConfusionMeter
        PrecisionRecallF1ScoreMeter=LenientPrecisionRecallMeter
    """,
    "bridge.generations.experiments.metrics.functions": "_get_default_classwise_iou_args",
    "bridge.generations.v19.metrics.base": "MetricCallback MultiMetricCallback",
    "bridge.generations.v19.metrics.callbacks": """
        AccuracyCallback MapKCallback ConfusionMatrixCallback KNNMetricCallback
        MeterMetricsCallback AUCCallback PrecisionRecallF1ScoreCallback
        DiceCallback IouCallback JaccardCallback=IouCallback F1ScoreCallback
        ClasswiseIouCallback ClasswiseJaccardCallback=ClasswiseIouCallback
        MulticlassDiceMetricCallback MulticlassIOUMetricCallback
        MulticlassJaccardMetricCallback=MulticlassIOUMetricCallback
    """,
}

UNTIL = {
    "19.08.3": {"bridge.generations.v19.metrics.early": "_get_default_accuracy_args=topk_up_to"},
    "19.09.4": {"bridge.generations.v19.metrics.early": "accuracy"},
    "19.10.2": {"bridge.generations.v19.metrics.early": "AUCCallback"},
    "19.11.6": {"bridge.metrics.overlap": "iou=pooled_iou jaccard=pooled_iou"},
    "19.12.2": {
        "bridge.metrics.fscore": "precision=damped_precision recall=damped_recall",
        "bridge.metrics.class_meters": "PrecisionRecallF1ScoreMeter",
    },
    "20.01": {"bridge.metrics.overlap": "dice=pooled_dice"},
}
