"""Metrics and their callbacks."""

NAMES = {
    "bridge.metrics.base": "IMetric ICallbackBatchMetric ICallbackLoaderMetric",
    "bridge.metrics.additive": """
        AdditiveMetric AdditiveValueMetric=AdditiveMetric FunctionalBatchMetric TopKMetric
    """,
    "bridge.metrics.accumulative": "AccumulativeMetric FunctionalLoaderMetric",
    "bridge.metrics.inputs": """
        check_consistent_length process_recsys_components
        process_multiclass_components process_multilabel_components
    """,
    "bridge.metrics.accuracy": """
        accuracy multilabel_accuracy get_default_topk AccuracyMetric MultilabelAccuracyMetric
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
    "bridge.metrics.precision_recall": """
        BinaryPrecisionRecallF1Metric
        MulticlassPrecisionRecallF1SupportMetric MultilabelPrecisionRecallF1SupportMetric
    """,
    "bridge.metrics.curves": "auc binary_auc binary_average_precision AUCMetric",
    "bridge.metrics.confusion": "ConfusionMatrixMetric",
    "bridge.metrics.regression": "r2_squared R2Squared",
    "bridge.metrics.ranking": """
        hitrate reciprocal_rank mrr average_precision mean_average_precision dcg ndcg
        HitrateMetric MRRMetric MAPMetric NDCGMetric
    """,
    "bridge.metrics.cmc": "cmc_score cmc_score_count masked_cmc_score CMCMetric ReidCMCMetric",
    "bridge.metrics.overlap": """
        dice iou trevsky get_segmentation_statistics _get_region_based_metrics=region_score
        _dice=dice_of_counts _iou=iou_of_counts _trevsky=trevsky_of_counts
    """,
    "bridge.metrics.regions": "RegionBasedMetric IOUMetric DiceMetric TrevskyMetric",
    "bridge.generations.v22.metrics.criterion": "CriterionCallback",
    "bridge.generations.v22.metrics.callbacks": """
        _IMetricCallback _MetricCallback BatchMetricCallback LoaderMetricCallback
        FunctionalBatchMetricCallback FunctionalMetricCallback
        AccuracyCallback MultilabelAccuracyCallback AUCCallback R2SquaredCallback
        PrecisionRecallF1SupportCallback MultilabelPrecisionRecallF1SupportCallback
        HitrateCallback MAPCallback MRRCallback NDCGCallback CMCScoreCallback ReidCMCScoreCallback
        IOUCallback DiceCallback TrevskyCallback ConfusionMatrixCallback
        SklearnBatchCallback SklearnLoaderCallback SklearnModelCallback
    """,
    "torch": "NAN_TO_NUM_FN=nan_to_num _nan_to_num=nan_to_num",
}

LEFT_OUT = {"_to_numpy_wrapper": 'Use `AdditiveMetric(mode="torch")`.'}
