"""The callbacks for classifiers, masks and regression. Each builds its release's metric object."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from bridge.generations.v21.callback import Callback, CallbackNode, CallbackOrder
from bridge.generations.v21.metrics.base import BatchMetricCallback, LoaderMetricCallback
from bridge.generations.v22.metrics import classification, confusion, regression, segmentation
from bridge.releases.serving import ServedMetric, served_metric


class AccuracyCallback(BatchMetricCallback):
    """`accuracy01` and so on, as fractions."""

    def __init__(
        self,
        input_key: str,
        target_key: str,
        topk_args: Iterable[int] | None = None,
        num_classes: int | None = None,
        log_on_batch: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        metric = served_metric(21, "AccuracyMetric")(
            topk_args, num_classes, prefix=prefix, suffix=suffix
        )
        super().__init__(metric, input_key, target_key, log_on_batch)


class MultilabelAccuracyCallback(classification.MultilabelAccuracyCallback, BatchMetricCallback):
    pass


class PrecisionRecallF1SupportCallback(
    classification.PrecisionRecallF1SupportCallback, BatchMetricCallback
):
    _metric_type: ClassVar[Any] = ServedMetric(21, "MulticlassPrecisionRecallF1SupportMetric")


class MultilabelPrecisionRecallF1SupportCallback(
    classification.MultilabelPrecisionRecallF1SupportCallback, BatchMetricCallback
):
    _metric_type: ClassVar[Any] = ServedMetric(21, "MultilabelPrecisionRecallF1SupportMetric")


class AUCCallback(classification.AUCCallback, LoaderMetricCallback):
    _metric_type: ClassVar[Any] = ServedMetric(21, "AUCMetric")


class IOUCallback(segmentation.IOUCallback, BatchMetricCallback):
    _metric_type: ClassVar[Any] = ServedMetric(21, "IOUMetric")


class DiceCallback(segmentation.DiceCallback, BatchMetricCallback):
    _metric_type: ClassVar[Any] = ServedMetric(21, "DiceMetric")


class TrevskyCallback(segmentation.TrevskyCallback, BatchMetricCallback):
    _metric_type: ClassVar[Any] = ServedMetric(21, "TrevskyMetric")


class R2SquaredCallback(regression.R2SquaredCallback, LoaderMetricCallback):
    pass


class ConfusionMatrixCallback(confusion.ConfusionMatrixCallback, Callback):
    def __init__(
        self,
        input_key: str,
        target_key: str,
        prefix: str | None = None,
        class_names: Sequence[str] | None = None,
        num_classes: int | None = None,
        normalized: bool = False,
        plot_params: dict[str, Any] | None = None,
    ) -> None:
        classes = class_names, num_classes
        super().__init__(input_key, target_key, prefix, *classes, normalized, plot_params)
        Callback.__init__(self, CallbackOrder.Metric, CallbackNode.All)
        self.normalized = normalized
