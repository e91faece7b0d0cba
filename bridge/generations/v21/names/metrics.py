"""Metrics and their callbacks."""

_HERE = "bridge.generations.v21.metrics"
_TOP_K = "AccuracyMetric HitrateMetric MRRMetric MAPMetric NDCGMetric CMCMetric ReidCMCMetric"
_REGIONS = "RegionBasedMetric IOUMetric DiceMetric TrevskyMetric"
_AVERAGED = "MulticlassPrecisionRecallF1SupportMetric MultilabelPrecisionRecallF1SupportMetric"
_PER_CLASS = f"AUCMetric PrecisionRecallF1SupportMetric {_AVERAGED} {_REGIONS}"
_PER_CLASS_CALLBACKS = """
    AUCCallback IOUCallback DiceCallback TrevskyCallback
    PrecisionRecallF1SupportCallback MultilabelPrecisionRecallF1SupportCallback
"""

NAMES = {
    "bridge.metrics.base": "IMetric ICallbackBatchMetric ICallbackLoaderMetric",
    "bridge.metrics.additive": """
        AdditiveMetric AdditiveValueMetric=AdditiveMetric
        FunctionalBatchMetric
    """,
    "bridge.metrics.accumulative": "AccumulativeMetric FunctionalLoaderMetric",
    "bridge.metrics.inputs": """
        check_consistent_length process_recsys_components
        process_multiclass_components process_multilabel_components
    """,
    "bridge.metrics.accuracy": """
        accuracy multilabel_accuracy get_default_topk_args=get_default_topk MultilabelAccuracyMetric
    """,
    "bridge.metrics.counts": """
        get_binary_statistics get_multiclass_statistics get_multilabel_statistics
        BinaryStatisticsMetric MulticlassStatisticsMetric MultilabelStatisticsMetric
    """,
    "bridge.metrics.fscore": """
        metrics.functional._classification.precision=precision_of_counts
        metrics.functional._classification.recall=recall_of_counts
        metrics.functional._precision.precision metrics.functional._recall.recall
        f1score f1_score fbeta_score precision_recall_fbeta_support
        get_aggregated_metrics get_binary_metrics
    """,
    "bridge.metrics.precision_recall": f"BinaryPrecisionRecallF1Metric {_AVERAGED}",
    "bridge.metrics.curves": """
        auc binary_auc _binary_auc=binary_auc binary_average_precision AUCMetric
    """,
    "bridge.metrics.regression": "r2_squared R2Squared",
    "bridge.metrics.ranking": """
        hitrate reciprocal_rank mrr average_precision mean_average_precision dcg ndcg
    """,
    "bridge.metrics.cmc": "cmc_score cmc_score_count masked_cmc_score",
    "bridge.metrics.overlap": """
        dice iou trevsky get_segmentation_statistics _get_region_based_metrics=region_score
        _dice=dice_of_counts _iou=iou_of_counts _trevsky=trevsky_of_counts
    """,
    "bridge.metrics.regions": _REGIONS,
    f"{_HERE}.objects": f"TopKMetric ConfusionMatrixMetric AccumulationMetric {_TOP_K}",
    f"{_HERE}.criterion": "CriterionCallback",
    f"{_HERE}.callbacks": f"""
        IMetricCallback MetricCallback BatchMetricCallback LoaderMetricCallback
        FunctionalBatchMetricCallback FunctionalMetricCallback
        AccuracyCallback MultilabelAccuracyCallback R2SquaredCallback ConfusionMatrixCallback
        HitrateCallback MAPCallback MRRCallback NDCGCallback CMCScoreCallback ReidCMCScoreCallback
        SklearnBatchCallback SklearnLoaderCallback SklearnModelCallback
        {_PER_CLASS_CALLBACKS}
    """,
    f"{_HERE}.modes": "StatisticsMetric PrecisionRecallF1SupportMetric",
    f"{_HERE}.first_release": "BatchFunctionalMetric",
    "torch": "NAN_TO_NUM_FN=nan_to_num _nan_to_num=nan_to_num",
}

UNTIL = {
    "21.03": {
        "bridge.metrics.ranking": """
            average_precision=average_precision_of_all
            mean_average_precision=mean_average_precision_of_first_rows
        """,
        f"{_HERE}.first_release": "FunctionalMetricCallback",
    },
    "21.03.2": {
        "bridge.metrics.curves": "auc=auc_of_logits",
        "bridge.metrics.ranking": "hitrate=mean_share_relevant",
    },
    "21.10": {f"{_HERE}.always_per_class": f"{_PER_CLASS} {_PER_CLASS_CALLBACKS}"},
    "21.11": {
        "bridge.metrics.inputs": """
            process_multilabel_components=multilabel_components_without_count
        """,
        "bridge.metrics.counts": """
            get_multiclass_statistics=multiclass_statistics_without_count
            get_multilabel_statistics=multilabel_statistics_without_count
        """,
        f"{_HERE}.modes": _AVERAGED,
    },
}

LEFT_OUT = {"_to_numpy_wrapper": 'Use `AdditiveMetric(mode="torch")`.'}
