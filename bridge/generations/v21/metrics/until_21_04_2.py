"""Before 21.05 an overlap metric's `compute` gave its values by name."""

from typing import Any

from bridge.generations.v21.metrics import until_21_10
from bridge.metrics import regions


class _ComputedByName(regions.RegionBasedMetric):
    def compute(self) -> dict[str, Any]:
        return self.compute_key_value()

    def compute_key_value(self) -> dict[str, Any]:
        return self._named_scores(*self._scores())


class RegionBasedMetric(until_21_10.RegionBasedMetric, _ComputedByName):
    pass


class IOUMetric(until_21_10.IOUMetric, _ComputedByName):
    pass


class DiceMetric(until_21_10.DiceMetric, _ComputedByName):
    pass


class TrevskyMetric(until_21_10.TrevskyMetric, _ComputedByName):
    pass
