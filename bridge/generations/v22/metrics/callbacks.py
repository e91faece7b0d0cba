"""The metric callbacks of 22.x: those of its family, on its own base classes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from bridge.generations.runners.metrics import (
    base,
    classification,
    confusion,
    ranking,
    regression,
    scikit,
    segmentation,
)
from bridge.generations.runners.state import RunnerState
from bridge.generations.v22.callback import Callback, CallbackOrder, IMetricCallback
from bridge.generations.v22.registry import REGISTRY
from bridge.metrics.base import IMetric


class _IMetricCallback(IMetricCallback, ABC):
    @abstractmethod
    def on_loader_start(self, runner: RunnerState) -> None: ...

    @abstractmethod
    def on_batch_end(self, runner: RunnerState) -> None: ...

    @abstractmethod
    def on_loader_end(self, runner: RunnerState) -> None: ...


class _MetricCallback(base.MetricCallback, _IMetricCallback):
    _generation = 22

    def __init__(self, metric: IMetric, input_key: base.Keys, target_key: base.Keys) -> None:
        _IMetricCallback.__init__(self)
        super().__init__(metric, input_key, target_key)


class BatchMetricCallback(base.BatchMetricCallback, _MetricCallback):
    def _of_all_ranks(self, runner: RunnerState, values: dict[str, Any]) -> dict[str, Any]:
        return runner.engine.mean_reduce_ddp_metrics(values)


class LoaderMetricCallback(base.LoaderMetricCallback, _MetricCallback): ...


class FunctionalBatchMetricCallback(base.FunctionalBatchMetricCallback, BatchMetricCallback): ...


class FunctionalMetricCallback(base.FunctionalMetricCallback, FunctionalBatchMetricCallback): ...


class AccuracyCallback(classification.AccuracyCallback, BatchMetricCallback): ...


class MultilabelAccuracyCallback(
    classification.MultilabelAccuracyCallback, BatchMetricCallback
): ...


class PrecisionRecallF1SupportCallback(
    classification.PrecisionRecallF1SupportCallback, BatchMetricCallback
): ...


class MultilabelPrecisionRecallF1SupportCallback(
    classification.MultilabelPrecisionRecallF1SupportCallback, BatchMetricCallback
): ...


class AUCCallback(classification.AUCCallback, LoaderMetricCallback): ...


class R2SquaredCallback(regression.R2SquaredCallback, LoaderMetricCallback): ...


class IOUCallback(segmentation.IOUCallback, BatchMetricCallback): ...


class DiceCallback(segmentation.DiceCallback, BatchMetricCallback): ...


class TrevskyCallback(segmentation.TrevskyCallback, BatchMetricCallback): ...


class HitrateCallback(ranking.HitrateCallback, BatchMetricCallback): ...


class MAPCallback(ranking.MAPCallback, BatchMetricCallback): ...


class MRRCallback(ranking.MRRCallback, BatchMetricCallback): ...


class NDCGCallback(ranking.NDCGCallback, BatchMetricCallback): ...


class SklearnBatchCallback(scikit.SklearnBatchCallback, FunctionalBatchMetricCallback): ...


class SklearnLoaderCallback(scikit.SklearnLoaderCallback, LoaderMetricCallback): ...


class _MatchingCallback(LoaderMetricCallback):
    def on_experiment_start(self, runner: RunnerState) -> None:
        ranking.require_one_process(self)


class CMCScoreCallback(ranking.CMCScoreCallback, _MatchingCallback): ...


class ReidCMCScoreCallback(ranking.ReidCMCScoreCallback, _MatchingCallback): ...


class _AtMetricOrder(Callback):
    def __init__(self) -> None:
        super().__init__(CallbackOrder.Metric)


class ConfusionMatrixCallback(confusion.ConfusionMatrixCallback, _AtMetricOrder): ...


class SklearnModelCallback(scikit.SklearnModelCallback, _AtMetricOrder):
    def _find_estimator(self, name: str) -> Callable[..., Any]:
        return REGISTRY.get(name)
