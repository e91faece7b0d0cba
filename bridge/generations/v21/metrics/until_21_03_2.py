"""Before 21.04 averages were named without an underscore, and AUC had only the mean."""

import math
from typing import Any

import torch

from bridge.generations.v21.metrics import until_21_04_2, until_21_10
from bridge.metrics.curves import auc_of_logits


class AUCMetric(until_21_10.AUCMetric):
    """`auc/class_00`, ... and their mean `auc`."""

    def compute(self) -> Any:
        if not self.scores:
            return torch.tensor([math.nan])
        return auc_of_logits(torch.cat(self.scores), torch.cat(self.targets))

    def compute_key_value(self) -> dict[str, float]:
        name, areas = self.metric_name, self.compute()
        each = {f"{name}/class_{index:02d}": area for index, area in enumerate(areas.tolist())}
        return each | {name: areas.mean().item()}


class RegionBasedMetric(until_21_04_2.RegionBasedMetric):
    _average_mark = ""


class IOUMetric(until_21_04_2.IOUMetric):
    _average_mark = ""


class DiceMetric(until_21_04_2.DiceMetric):
    _average_mark = ""


class TrevskyMetric(until_21_04_2.TrevskyMetric):
    _average_mark = ""


class PrecisionRecallF1SupportMetric(until_21_10.PrecisionRecallF1SupportMetric):
    _average_mark = ""


class MulticlassPrecisionRecallF1SupportMetric(
    until_21_10.MulticlassPrecisionRecallF1SupportMetric
):
    _average_mark = ""


class MultilabelPrecisionRecallF1SupportMetric(
    until_21_10.MultilabelPrecisionRecallF1SupportMetric
):
    _average_mark = ""
