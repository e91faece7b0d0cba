"""Callbacks that use scikit-learn's metrics and estimators."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch

from bridge.base.extras import require
from bridge.descriptions.metrics import Formula, Input, Metric
from bridge.errors import UsageError, suggest
from bridge.generations.runners.metrics.base import (
    FunctionalBatchMetricCallback,
    LoaderMetricCallback,
)
from bridge.generations.runners.state import RunnerState
from bridge.metrics.accumulative import AccumulativeMetric, FunctionalLoaderMetric
from bridge.metrics.additive import FunctionalBatchMetric
from bridge.metrics.inputs import widened
from bridge.metrics.lookup import pick


def _bound(metric_fn: Callable[..., Any] | str, arguments: dict[str, Any]) -> Callable[..., Any]:
    if callable(metric_fn):
        return partial(metric_fn, **arguments)
    library = require("sklearn.metrics", f"the metric `{metric_fn}`")
    if not hasattr(library, metric_fn):
        problem = f"`{metric_fn}` is not in sklearn.metrics"
        raise UsageError(problem, fix=suggest(metric_fn, library.__all__))
    return partial(getattr(library, metric_fn), **arguments)


def _on_cpu(batch: Any, keys: Mapping[str, str], reader: object) -> dict[str, Any]:
    return {argument: widened(pick(batch, key, reader)).cpu() for argument, key in keys.items()}


def _described(keys: Mapping[str, str]) -> tuple[Input, ...]:
    return tuple(Input("batch", key, keyword) for keyword, key in keys.items())


class SklearnBatchCallback(FunctionalBatchMetricCallback):
    """Averages a metric of each batch. `keys` is `{argument: batch key}`, unlike elsewhere."""

    def __init__(
        self,
        keys: Mapping[str, str],
        metric_fn: Callable[..., Any] | str,
        metric_key: str,
        log_on_batch: bool = True,
        **metric_kwargs: Any,
    ) -> None:
        metric = FunctionalBatchMetric(_bound(metric_fn, metric_kwargs), metric_key)
        super().__init__(metric, keys, keys, log_on_batch)

    def _get_key_value_inputs(self, runner: RunnerState) -> dict[str, Any]:
        return _on_cpu(runner.batch, self._keys, self) | {"batch_size": runner.batch_size}

    def _described_inputs(self) -> tuple[Input, ...]:
        return _described(self._keys)


class SklearnLoaderCallback(LoaderMetricCallback):
    """A metric of the whole loader. `keys` is `{argument: batch key}`, unlike elsewhere."""

    def __init__(
        self,
        keys: Mapping[str, str],
        metric_fn: Callable[..., Any] | str,
        metric_key: str,
        **metric_kwargs: Any,
    ) -> None:
        metric = FunctionalLoaderMetric(_bound(metric_fn, metric_kwargs), metric_key, keys)
        super().__init__(metric, keys, keys)

    def _get_key_value_inputs(self, runner: RunnerState) -> dict[str, Any]:
        return _on_cpu(runner.batch, self._keys, self)

    def _described_inputs(self) -> tuple[Input, ...]:
        return _described(self._keys)


class SklearnModelCallback:
    """Fits a new estimator on one loader's features each epoch, and predicts on later loaders.

    The predictions go into the batch as `predict_key`, for the callbacks after this one.
    """

    def __init__(
        self,
        feature_key: str,
        target_key: str | None,
        train_loader: str,
        valid_loaders: str | Sequence[str],
        model_fn: Callable[..., Any] | str,
        predict_method: str = "predict",
        predict_key: str = "sklearn_predict",
        **model_kwargs: Any,
    ) -> None:
        super().__init__()
        estimator = self._find_estimator(model_fn) if isinstance(model_fn, str) else model_fn
        self.model_fabric_fn = partial(estimator, **model_kwargs)
        if not hasattr(unfitted := self.model_fabric_fn(), predict_method):
            raise UsageError(f"{type(unfitted).__name__} has no method `{predict_method}`")
        self.feature_key = feature_key
        self.target_key = target_key
        self.predict_method = predict_method
        self.predict_key = predict_key
        self.model: Any = None
        self.storage = AccumulativeMetric([key for key in (feature_key, target_key) if key])
        self._train_loader = train_loader
        self._valid_loaders = [valid_loaders] if isinstance(valid_loaders, str) else valid_loaders

    def _find_estimator(self, name: str) -> Callable[..., Any]:
        raise NotImplementedError

    def on_loader_start(self, runner: RunnerState) -> None:
        if runner.loader_key == self._train_loader:
            self.storage.reset(runner.loader_batch_len, runner.loader_sample_len)
        if self.model is None and runner.loader_key in self._valid_loaders:
            raise UsageError(
                f"SklearnModelCallback has no fitted model when `{runner.loader_key}` starts",
                fix=f"put the loader `{self._train_loader}` before it",
            )

    def on_batch_end(self, runner: RunnerState) -> None:
        if runner.loader_key == self._train_loader:
            self.storage.update(**{key: self.__read(runner, key) for key in self.storage.keys})
        elif runner.loader_key in self._valid_loaders:
            features = self.__read(runner, self.feature_key).numpy(force=True)
            predicted = getattr(self.model, self.predict_method)(features)
            runner.batch[self.predict_key] = torch.tensor(predicted, device=runner.engine.device)

    def on_loader_end(self, runner: RunnerState) -> None:
        if runner.loader_key == self._train_loader and (collected := self.storage.compute()):
            self.model = self.model_fabric_fn()
            self.model.fit(*(rows.numpy() for rows in collected.values()))

    def on_epoch_end(self, runner: RunnerState) -> None:
        self.model = None

    def describe(self) -> Metric:
        settings = {
            "train_loader": self._train_loader,
            "valid_loaders": tuple(self._valid_loaders),
            "predict_method": self.predict_method,
        }
        return Metric(
            name=self.predict_key,
            formula=Formula("estimator", settings, self.model_fabric_fn),
            reduction="whole_loader",
            inputs=tuple(Input("batch", key) for key in self.storage.keys),
        )

    def __read(self, runner: RunnerState, key: str) -> torch.Tensor:
        values = widened(pick(runner.batch, key, self))
        if values.isnan().any():
            raise UsageError(f"SklearnModelCallback cannot use `{key}`, which holds NaN")
        return values
