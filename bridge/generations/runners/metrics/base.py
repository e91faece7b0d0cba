"""Callbacks that feed a metric object from the batch and publish its values."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

from bridge.base.introspection import is_built_in, is_ours
from bridge.descriptions.metrics import Input, Metric
from bridge.errors import UsageNotImplementedError
from bridge.generations.runners.state import RunnerState
from bridge.metrics.adapting import AdaptedMetric, takes_batch_size, takes_only_keywords
from bridge.metrics.additive import FunctionalBatchMetric
from bridge.metrics.base import ICallbackBatchMetric, ICallbackLoaderMetric, IMetric
from bridge.metrics.lookup import pick
from bridge.metrics.pooling import pooled
from bridge.releases.serving import served_metric

Keys = str | Iterable[str] | Mapping[str, str]


class MetricCallback:
    """Two string keys are passed by position; lists, or `{batch key: argument}`, by keyword.

    Users' subclasses override the underscored methods, so they keep Catalyst's names.
    """

    _generation: ClassVar[int]
    _metric_kind: ClassVar[Any] = IMetric
    """Any other kind of metric is adapted to it."""

    def __init__(self, metric: IMetric, input_key: Keys, target_key: Keys) -> None:
        self._keys = self._convert_keys_to_kv(input_key) | self._convert_keys_to_kv(target_key)
        by_position = isinstance(input_key, str) and isinstance(target_key, str)
        if not self.__can_feed(metric, by_position):
            gets_batch_size = self._metric_kind is FunctionalBatchMetric
            metric = AdaptedMetric(metric, (input_key, target_key), gets_batch_size)
        self.metric: Any = metric
        self.input_key: Any = input_key
        self.target_key: Any = target_key
        self._metric_update_method = metric.update
        self._get_inputs: Callable[..., Any] = (
            self._get_value_inputs if by_position else self._get_key_value_inputs
        )
        self._update_metric: Callable[[Any], Any] = (
            self._update_value_metric if by_position else self._update_key_value_metric
        )
        if isinstance(input_key, str) != isinstance(target_key, str):
            raise UsageNotImplementedError(
                f"`input_key` is {input_key!r} and `target_key` is {target_key!r}",
                fix="give two strings, or a list or a dict on both sides",
            )

    def __can_feed(self, metric: Any, by_position: bool) -> bool:
        if not isinstance(metric, self._metric_kind):
            return False
        if not is_built_in(self) or self._metric_kind is FunctionalBatchMetric:
            return True  # a subclass may pass what its metric needs
        update = metric.update_key_value if hasattr(metric, "update_key_value") else metric.update
        if is_ours(update) and takes_batch_size(update):
            return "batch_size" in self._keys.values()
        return not (by_position and takes_only_keywords(update))

    def _served(self, name: str) -> Any:
        """A metric's class, as the release in force has it."""
        return served_metric(self._generation, name)

    @staticmethod
    def _convert_keys_to_kv(keys: Keys) -> dict[str, str]:
        if isinstance(keys, Mapping):
            return dict(keys)
        if not isinstance(keys, Iterable):
            raise UsageNotImplementedError(
                f"a batch key must be a string, a list or a dict, not {keys!r}"
            )
        return {name: name for name in ([keys] if isinstance(keys, str) else keys)}

    def _get_value_inputs(self, runner: RunnerState) -> tuple[Any, ...]:
        return pick(runner.batch, self.input_key, self), pick(runner.batch, self.target_key, self)

    def _get_key_value_inputs(self, runner: RunnerState) -> dict[str, Any]:
        return {argument: pick(runner.batch, key, self) for key, argument in self._keys.items()}

    def _update_value_metric(self, value_inputs: tuple[Any, ...]) -> Any:
        return self._metric_update_method(*value_inputs)

    def _update_key_value_metric(self, kv_inputs: dict[str, Any]) -> Any:
        return self._metric_update_method(**kv_inputs)

    def _described_inputs(self) -> tuple[Input, ...]:
        if isinstance(self.input_key, str):
            return Input("batch", self.input_key), Input("batch", self.target_key)
        return tuple(Input("batch", key, keyword) for key, keyword in self._keys.items())

    def describe(self) -> Metric:
        # A user's subclass of a built-in metric may compute anything.
        kind = type(self.metric) if is_built_in(self.metric) else IMetric
        described = replace(kind._describe(self.metric), inputs=self._described_inputs())
        logs_batches = getattr(self, "log_on_batch", False)
        return described if logs_batches else replace(described, batch_names=())


class BatchMetricCallback(MetricCallback):
    """Publishes a metric for each batch and for the loader."""

    _metric_kind: ClassVar[Any] = ICallbackBatchMetric

    def __init__(
        self,
        metric: ICallbackBatchMetric,
        input_key: Keys,
        target_key: Keys,
        log_on_batch: bool = True,
    ) -> None:
        super().__init__(metric, input_key, target_key)
        self._metric_update_method = self.metric.update_key_value
        self.log_on_batch = log_on_batch

    def on_loader_start(self, runner: RunnerState) -> None:
        if isinstance(self.metric, AdaptedMetric):
            self.metric.reset(runner.loader_batch_len, runner.loader_sample_len)
        else:
            self.metric.reset()

    def on_batch_end(self, runner: RunnerState) -> None:
        values = self._update_metric(self._get_inputs(runner))
        if self.log_on_batch:
            runner.batch_metrics.update(values)

    def on_loader_end(self, runner: RunnerState) -> None:
        with pooled(self.metric):
            values = self.metric.compute_key_value()
        runner.loader_metrics.update(self._of_all_ranks(runner, values))

    def _of_all_ranks(self, runner: RunnerState, values: dict[str, Any]) -> dict[str, Any]:
        """The values after the generation's engine has averaged them over the ranks."""
        raise NotImplementedError


class FunctionalBatchMetricCallback(BatchMetricCallback):
    """Also passes `runner.batch_size`, the weight of the batch in the loader's mean."""

    _metric_kind = FunctionalBatchMetric

    def __init__(
        self,
        metric: FunctionalBatchMetric,
        input_key: Keys,
        target_key: Keys,
        log_on_batch: bool = True,
    ) -> None:
        super().__init__(metric, input_key, target_key, log_on_batch)

    def _get_value_inputs(self, runner: RunnerState) -> tuple[Any, ...]:
        return runner.batch_size, *super()._get_value_inputs(runner)

    def _get_key_value_inputs(self, runner: RunnerState) -> dict[str, Any]:
        return super()._get_key_value_inputs(runner) | {"batch_size": runner.batch_size}


class FunctionalMetricCallback(FunctionalBatchMetricCallback):
    """Publishes `metric_fn(inputs, targets)` as `metric_key`."""

    def __init__(
        self,
        input_key: Keys,
        target_key: Keys,
        metric_fn: Callable[..., Any],
        metric_key: str,
        compute_on_call: bool = True,
        log_on_batch: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        metric = FunctionalBatchMetric(metric_fn, metric_key, compute_on_call, prefix, suffix)
        super().__init__(metric, input_key, target_key, log_on_batch)


class LoaderMetricCallback(MetricCallback):
    """Publishes a metric for the loader only."""

    _metric_kind = ICallbackLoaderMetric

    def __init__(self, metric: ICallbackLoaderMetric, input_key: Keys, target_key: Keys) -> None:
        super().__init__(metric, input_key, target_key)

    def on_loader_start(self, runner: RunnerState) -> None:
        batches, samples = runner.loader_batch_len, runner.loader_sample_len
        self.metric.reset(num_batches=batches, num_samples=samples)

    def on_batch_end(self, runner: RunnerState) -> None:
        self._update_metric(self._get_inputs(runner))

    def on_loader_end(self, runner: RunnerState) -> None:
        with pooled(self.metric):
            runner.loader_metrics.update(self.metric.compute_key_value())
