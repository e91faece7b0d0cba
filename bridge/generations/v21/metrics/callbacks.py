"""The metric callbacks of 21.x: those of its family, on its own base classes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch

from bridge.base.extras import require
from bridge.config.targets import TargetRegistry
from bridge.generations.common.signatures import alias, renamed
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
from bridge.generations.v21.callback import Callback, CallbackOrder
from bridge.generations.v21.metrics.objects import with_topk_args
from bridge.generations.v21.release import quirks
from bridge.generations.v21.state import StagedRunnerState
from bridge.metrics.base import IMetric


class IMetricCallback(Callback, ABC):
    @abstractmethod
    def on_loader_start(self, runner: RunnerState) -> None: ...

    @abstractmethod
    def on_batch_end(self, runner: RunnerState) -> None: ...

    @abstractmethod
    def on_loader_end(self, runner: RunnerState) -> None: ...


class MetricCallback(base.MetricCallback, IMetricCallback):
    _generation = 21

    def __init__(self, metric: IMetric, input_key: base.Keys, target_key: base.Keys) -> None:
        IMetricCallback.__init__(self, CallbackOrder.Metric)
        super().__init__(metric, input_key, target_key)


class BatchMetricCallback(base.BatchMetricCallback, MetricCallback):
    def _of_all_ranks(self, runner: StagedRunnerState, values: dict[str, Any]) -> dict[str, Any]:  # type: ignore[override]
        if hasattr(runner.engine, "sync_metrics"):  # a stand-in from before 21.08 has none
            values = runner.engine.sync_metrics(values)
        if not quirks().loader_metrics_become_tensors:
            return values
        device = runner.device
        return {
            name: value if isinstance(value, str | None) else torch.as_tensor(value, device=device)
            for name, value in values.items()
        }


class LoaderMetricCallback(base.LoaderMetricCallback, MetricCallback): ...


class FunctionalBatchMetricCallback(base.FunctionalBatchMetricCallback, BatchMetricCallback): ...


class FunctionalMetricCallback(base.FunctionalMetricCallback, FunctionalBatchMetricCallback): ...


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


class SklearnBatchCallback(scikit.SklearnBatchCallback, FunctionalBatchMetricCallback): ...


class SklearnLoaderCallback(scikit.SklearnLoaderCallback, LoaderMetricCallback): ...


class AccuracyCallback(classification.AccuracyCallback, BatchMetricCallback):
    __init__ = with_topk_args(classification.AccuracyCallback)


class _RankingCallback(ranking.RankingCallback, BatchMetricCallback):
    __init__ = with_topk_args(ranking.RankingCallback)


class HitrateCallback(ranking.HitrateCallback, _RankingCallback): ...


class MAPCallback(ranking.MAPCallback, _RankingCallback): ...


class MRRCallback(ranking.MRRCallback, _RankingCallback): ...


class NDCGCallback(ranking.NDCGCallback, _RankingCallback): ...


class _MatchingCallback(LoaderMetricCallback):
    def on_stage_start(self, runner: RunnerState) -> None:
        ranking.require_one_process(self)


class CMCScoreCallback(ranking.CMCScoreCallback, _MatchingCallback):
    __init__ = with_topk_args(ranking.CMCScoreCallback)


class ReidCMCScoreCallback(ranking.ReidCMCScoreCallback, _MatchingCallback):
    __init__ = with_topk_args(ranking.ReidCMCScoreCallback)


class _AtMetricOrder(Callback):
    def __init__(self) -> None:
        super().__init__(CallbackOrder.Metric)


class ConfusionMatrixCallback(confusion.ConfusionMatrixCallback, _AtMetricOrder):
    __init__ = renamed(confusion.ConfusionMatrixCallback.__init__, normalize="normalized")
    normalized = alias("normalize")


class SklearnModelCallback(scikit.SklearnModelCallback, _AtMetricOrder):
    """A `model_fn` by name lies under `sklearn`, as `"ensemble.RandomForestClassifier"` does."""

    def _find_estimator(self, name: str) -> Callable[..., Any]:
        require("sklearn", f"the estimator `{name}`")
        return TargetRegistry().get(f"sklearn.{name.removeprefix('sklearn.')}")
