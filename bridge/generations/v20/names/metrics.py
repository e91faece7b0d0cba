"""Metrics, meters and their callbacks."""

_HERE = "bridge.generations.v20.metrics"

NAMES = {
    "bridge.metrics.inputs": """
        check_consistent_length process_recsys_components process_multiclass_components
        process_multilabel_components=multilabel_components_without_count
        preprocess_multi_label_metrics=multilabel_components_without_count
    """,
    "bridge.metrics.accuracy": """
        multilabel_accuracy
        get_default_topk_args=get_default_topk _get_default_accuracy_args=get_default_topk
    """,
    "bridge.metrics.percent_accuracy": "average_accuracy mean_average_accuracy",
    "bridge.metrics.counts": """
        get_binary_statistics get_multiclass_statistics=multiclass_statistics_without_count
        get_multilabel_statistics=multilabel_statistics_without_count
    """,
    "bridge.metrics.fscore": """
        f1score f1_score fbeta_score precision_recall_fbeta_support
        metrics.precision.precision metrics.recall.recall
        precision=lenient_precision recall=lenient_recall
    """,
    "bridge.metrics.curves": """
        auc=auc_of_logits _binary_auc=binary_auc average_precision=binary_average_precision
    """,
    "bridge.metrics.ranking": """
        hitrate=mean_share_relevant reciprocal_rank mrr dcg ndcg
        avg_precision=average_precision_of_all
        mean_avg_precision=mean_average_precision_of_first_rows
    """,
    "bridge.metrics.cmc": "cmc_score cmc_score_count",
    "bridge.metrics.confusion": """
        calculate_confusion_matrix_from_tensors calculate_tp_fp_fn calculate_dice
    """,
    "bridge.metrics.meters": """
        Meter AverageValueMeter=WeightedAverageMeter MovingAverageValueMeter MSEMeter
    """,
    "bridge.metrics.class_meters": """
        APMeter mAPMeter AUCMeter ConfusionMeter
        PrecisionRecallF1ScoreMeter=LenientPrecisionRecallMeter
    """,
    "bridge.generations.experiments.metrics.functions": "_get_default_classwise_iou_args",
    f"{_HERE}.functional": """
        accuracy multi_label_accuracy dice iou jaccard=iou ClassErrorMeter
        calculate_confusion_matrix_from_arrays
    """,
    f"{_HERE}.wrappers": """
        wrap_metric_fn_with_activation wrap_topk_metric2dict wrap_class_metric2dict
    """,
    f"{_HERE}.base": """
        IMetricCallback _MetricCallback=IBatchMetricCallback IBatchMetricCallback
        ILoaderMetricCallback BatchMetricCallback LoaderMetricCallback
        MetricCallback MultiMetricCallback
    """,
    f"{_HERE}.classification": """
        AccuracyCallback MultiLabelAccuracyCallback MRRCallback
        PerplexityCallback PerplexityMetricCallback=PerplexityCallback _perplexity_metric
    """,
    f"{_HERE}.by_class": """
        AUCCallback AveragePrecisionCallback PrecisionCallback RecallCallback F1ScoreCallback
        DiceCallback IouCallback JaccardCallback=IouCallback
    """,
    f"{_HERE}.loader_wide": """
        MeterMetricsCallback PrecisionRecallF1ScoreCallback KNNMetricCallback
        MultiClassDiceMetricCallback MulticlassDiceMetricCallback=MultiClassDiceMetricCallback
        ConfusionMatrixCallback
    """,
    f"{_HERE}.earlier": """
        MapKCallback ClasswiseIouCallback ClasswiseJaccardCallback=ClasswiseIouCallback
    """,
    f"{_HERE}.retrieval": "CMCScoreCallback",
    "torch": "TORCH_BOOL=bool",
}

UNTIL = {
    "20.03.3": {
        "bridge.metrics.empty_masks": "dice=dice_or_two",
        "bridge.metrics.class_meters": "ClassErrorMeter",
    },
    "20.05": {"bridge.metrics.meters": "AverageValueMeter"},
    "20.06": {"bridge.metrics.confusion": "calculate_confusion_matrix_from_arrays"},
    "20.07": {
        f"{_HERE}.functional": "accuracy=thresholded_accuracy",
        f"{_HERE}.base": "IMetricCallback=IBatchMetricCallback",
        f"{_HERE}.thresholded": "AccuracyCallback",
        f"{_HERE}.loader_wide": "AUCCallback",
    },
    "20.09": {f"{_HERE}.retrieval": "CMCScoreCallback=SwappedCMCScoreCallback"},
    "20.09.1": {f"{_HERE}.loader_wide": "ConfusionMatrixCallback=VersionedConfusionMatrixCallback"},
    "20.10.1": {
        "bridge.metrics.overlap": "f1_score=pooled_f1_score",
        f"{_HERE}.functional": "get_binary_statistics=counts_with_tp_first",
    },
    "20.11": {
        "bridge.metrics.empty_masks": "dice=dice_or_one iou=iou_or_one jaccard=iou_or_one",
        "bridge.metrics.ranking": "hitrate=share_relevant",
        f"{_HERE}.functional": """
            mrr=mrr_of_rows avg_precision=avg_precision_at mean_avg_precision
            dcg=dcg_of_rows ndcg=ndcg_of_rows
        """,
        f"{_HERE}.wrappers": "wrap_class_metric2dict=wrap_every_class",
        f"{_HERE}.earlier": """
            AccuracyCallback MultiLabelAccuracyCallback AUCCallback AveragePrecisionCallback
            DiceCallback IouCallback JaccardCallback=IouCallback F1ScoreCallback
        """,
    },
}
