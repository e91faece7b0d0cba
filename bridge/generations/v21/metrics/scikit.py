"""Callbacks that use scikit-learn's metrics and estimators."""

from collections.abc import Callable, Sequence
from typing import Any

from bridge.base.extras import require
from bridge.generations.v21.callback import Callback, CallbackOrder
from bridge.generations.v21.metrics.base import FunctionalBatchMetricCallback, LoaderMetricCallback
from bridge.generations.v22.metrics import scikit as later


class SklearnBatchCallback(later.SklearnBatchCallback, FunctionalBatchMetricCallback):
    pass


class SklearnLoaderCallback(later.SklearnLoaderCallback, LoaderMetricCallback):
    pass


class SklearnModelCallback(later.SklearnModelCallback, Callback):
    """A `model_fn` by name lies under `sklearn`, as `"ensemble.RandomForestClassifier"` does."""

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
        if isinstance(model_fn, str):
            require("sklearn", f"the estimator `{model_fn}`")
            model_fn = f"sklearn.{model_fn.removeprefix('sklearn.')}"
        data = feature_key, target_key, train_loader, valid_loaders
        super().__init__(*data, model_fn, predict_method, predict_key, **model_kwargs)
        Callback.__init__(self, CallbackOrder.Metric)
