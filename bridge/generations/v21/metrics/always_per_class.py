"""Before 21.11 every class was always reported, and no parameter stood for the choice."""

import math
from dataclasses import replace
from typing import Any

import torch

from bridge.descriptions.metrics import Metric
from bridge.generations.common.signatures import keyword_only
from bridge.generations.v21.metrics import callbacks, modes
from bridge.generations.v21.metrics.variants import variant
from bridge.metrics import curves, regions
from bridge.metrics.formulas import formula_of


def _per_class(later: Any) -> Any:
    return keyword_only(later.__init__, compute_per_class_metrics=True)


def _mark_of_release(metric: object) -> str:
    return "" if variant().averages_lack_underscore else "_"


class AUCMetric(curves.AUCMetric):
    __init__ = _per_class(curves.AUCMetric)

    def compute(self) -> Any:
        if not variant().auc_has_only_mean:
            return super().compute()
        if not self.scores:
            return torch.tensor([math.nan])
        return curves.auc_of_logits(torch.cat(self.scores), torch.cat(self.targets))

    def compute_key_value(self) -> dict[str, float]:
        if not variant().auc_has_only_mean:
            return super().compute_key_value()
        name, areas = self.metric_name, self.compute()
        values = {f"{name}/class_{index:02d}": area for index, area in enumerate(areas.tolist())}
        return values | {name: areas.mean().item()}

    def _describe(self) -> Metric:
        later = super()._describe()
        if not variant().auc_has_only_mean:
            return later
        names = (later.name, *later.class_names)
        return replace(later, formula=formula_of(curves.auc_of_logits), loader_names=names)


class _Overlap(regions.RegionBasedMetric):
    _average_mark: Any = property(_mark_of_release)

    def compute(self) -> Any:
        return self.compute_key_value() if variant().overlap_computes_by_name else super().compute()

    def compute_key_value(self) -> dict[str, Any]:
        if variant().overlap_computes_by_name:
            return self._named_scores(*self._scores())
        return super().compute_key_value()


class RegionBasedMetric(_Overlap):
    __init__ = _per_class(regions.RegionBasedMetric)


class IOUMetric(regions.IOUMetric, _Overlap):
    __init__ = _per_class(regions.IOUMetric)


class DiceMetric(regions.DiceMetric, _Overlap):
    __init__ = _per_class(regions.DiceMetric)


class TrevskyMetric(regions.TrevskyMetric, _Overlap):
    __init__ = _per_class(regions.TrevskyMetric)


class PrecisionRecallF1SupportMetric(modes.PrecisionRecallF1SupportMetric):
    __init__ = _per_class(modes.PrecisionRecallF1SupportMetric)
    _average_mark: Any = property(_mark_of_release)


class MulticlassPrecisionRecallF1SupportMetric(modes.MulticlassPrecisionRecallF1SupportMetric):
    __init__ = _per_class(modes.MulticlassPrecisionRecallF1SupportMetric)
    _average_mark: Any = property(_mark_of_release)


class MultilabelPrecisionRecallF1SupportMetric(modes.MultilabelPrecisionRecallF1SupportMetric):
    __init__ = _per_class(modes.MultilabelPrecisionRecallF1SupportMetric)
    _average_mark: Any = property(_mark_of_release)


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
