"""Before 21.11 every class was always reported, and no parameter stood for the choice."""

from typing import Any

from bridge.generations.common.signatures import keyword_only
from bridge.generations.v21.metrics import callbacks, until_21_11
from bridge.metrics import curves, regions


def _per_class(later: Any) -> Any:
    return keyword_only(later.__init__, compute_per_class_metrics=True)


class AUCMetric(curves.AUCMetric):
    __init__ = _per_class(curves.AUCMetric)


class RegionBasedMetric(regions.RegionBasedMetric):
    __init__ = _per_class(regions.RegionBasedMetric)


class IOUMetric(regions.IOUMetric):
    __init__ = _per_class(regions.IOUMetric)


class DiceMetric(regions.DiceMetric):
    __init__ = _per_class(regions.DiceMetric)


class TrevskyMetric(regions.TrevskyMetric):
    __init__ = _per_class(regions.TrevskyMetric)


class PrecisionRecallF1SupportMetric(until_21_11.PrecisionRecallF1SupportMetric):
    __init__ = _per_class(until_21_11.PrecisionRecallF1SupportMetric)


class MulticlassPrecisionRecallF1SupportMetric(
    until_21_11.MulticlassPrecisionRecallF1SupportMetric
):
    __init__ = _per_class(until_21_11.MulticlassPrecisionRecallF1SupportMetric)


class MultilabelPrecisionRecallF1SupportMetric(
    until_21_11.MultilabelPrecisionRecallF1SupportMetric
):
    __init__ = _per_class(until_21_11.MultilabelPrecisionRecallF1SupportMetric)


class AUCCallback(callbacks.AUCCallback):
    __init__ = _per_class(callbacks.AUCCallback)


class IOUCallback(callbacks.IOUCallback):
    __init__ = _per_class(callbacks.IOUCallback)


class DiceCallback(callbacks.DiceCallback):
    __init__ = _per_class(callbacks.DiceCallback)


class TrevskyCallback(callbacks.TrevskyCallback):
    __init__ = _per_class(callbacks.TrevskyCallback)


class PrecisionRecallF1SupportCallback(callbacks.PrecisionRecallF1SupportCallback):
    __init__ = _per_class(callbacks.PrecisionRecallF1SupportCallback)


class MultilabelPrecisionRecallF1SupportCallback(
    callbacks.MultilabelPrecisionRecallF1SupportCallback
):
    __init__ = _per_class(callbacks.MultilabelPrecisionRecallF1SupportCallback)
