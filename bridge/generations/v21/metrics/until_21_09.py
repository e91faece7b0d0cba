"""Before 21.10 a top-k metric repeated its value at 1 under its bare name."""

from collections.abc import Iterable

from bridge.generations.v21.metrics import objects
from bridge.metrics.additive import AdditiveMetric
from bridge.metrics.cmc import _QueryGalleryMetric


class _Aliased(objects.TopKMetric):
    @property
    def additive_metrics(self) -> list[AdditiveMetric]:
        return self.metrics

    @property
    def metric_name_mean(self) -> str:
        return self._affixed(self.metric_name)

    @property
    def metric_name_std(self) -> str:
        return f"{self.metric_name_mean}/std"

    def _by_name(self, values: Iterable[float], tail: str = "") -> dict[str, float]:
        named = super()._by_name(values, tail)
        if 1 in self.topk:
            first = self._affixed(f"{self.metric_name}01")
            named[self.metric_name_mean + tail] = named[first + tail]
        return named


class AccuracyMetric(objects.AccuracyMetric, _Aliased):
    pass


class HitrateMetric(objects.HitrateMetric, _Aliased):
    pass


class MRRMetric(objects.MRRMetric, _Aliased):
    pass


class MAPMetric(objects.MAPMetric, _Aliased):
    pass


class NDCGMetric(objects.NDCGMetric, _Aliased):
    pass


class _SuffixBeforeDepth(_QueryGalleryMetric):
    def _name_at(self, k: int) -> str:
        return f"{self._affixed('cmc')}{k:02d}"


class CMCMetric(objects.CMCMetric, _SuffixBeforeDepth):
    pass


class ReidCMCMetric(objects.ReidCMCMetric, _SuffixBeforeDepth):
    pass
