"""Callbacks that rewrite the batch or its metrics."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import torch

from bridge.base.lookup import pick
from bridge.base.state import Stateful, keys
from bridge.callbacks import aggregation
from bridge.callbacks.view import optional
from bridge.descriptions.batches import Aggregation, BatchTransform, Mixing
from bridge.errors import UsageError
from bridge.generations.runners.callback import RunnerCallback
from bridge.generations.runners.state import RunnerState
from bridge.utils.mixup import mixup_batch


def _as_list(keys: str | Sequence[str]) -> list[str]:
    return [keys] if isinstance(keys, str) else list(keys)


class _AsOneValue(functools.partial[Any]):
    """A subclass's `_handle_value` pairs the output keys with what `transform` returns."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> tuple[Any]:
        return (super().__call__(*args, **kwargs),)


class Transforming(RunnerCallback):
    """Applies a function to some values of the batch, or without keys to the whole of it."""

    _function_registry: ClassVar[Any]

    def __init__(
        self,
        transform: Any,
        scope: str,
        input_key: str | Sequence[str] | None = None,
        output_key: str | Sequence[str] | None = None,
        transform_kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(self._order_named("Internal"))
        if scope not in ("on_batch_start", "on_batch_end"):
            raise TypeError(f"`scope` is on_batch_start or on_batch_end, not {scope!r}")
        if output_key and input_key is None:
            raise TypeError("`output_key` needs an `input_key`")
        function = self._function_registry.get_if_str(transform)
        bind = _AsOneValue if output_key and isinstance(output_key, str) else functools.partial
        self.transform = bind(function, **transform_kwargs or {})
        self.scope: Any = scope  # the event, where 21.x otherwise has a `CallbackScope`
        self.input_key = None if input_key is None else _as_list(input_key)
        self.output_key = _as_list(output_key) if output_key else self.input_key
        # An attribute, as in Catalyst, so a subclass's own `_handle_batch` method is not called.
        self._handle_batch = self._handle_key_value if input_key is None else self._handle_value

    def describe(self) -> BatchTransform:
        function, leading = self.transform.func, self.transform.args
        return BatchTransform(
            function=functools.partial(function, *leading) if leading else function,
            arguments=dict(self.transform.keywords),
            input_keys=None if self.input_key is None else tuple(self.input_key),
            output_keys=None if self.output_key is None else tuple(self.output_key),
            moment=self.scope.removeprefix("on_"),
        )

    def on_batch_start(self, runner: RunnerState) -> None:
        if self.scope == "on_batch_start":
            self._handle_batch(runner)

    def on_batch_end(self, runner: RunnerState) -> None:
        if self.scope == "on_batch_end":
            self._handle_batch(runner)

    def _handle_key_value(self, runner: RunnerState) -> None:
        runner.batch = self.transform(runner.batch)

    def _handle_value(self, runner: RunnerState) -> None:
        assert self.input_key is not None and self.output_key is not None
        result = self.transform(*(pick(runner.batch, key, "batch key") for key in self.input_key))
        # Spreading a lone tensor over one key would keep only its first row.
        is_lone = len(self.output_key) == 1 and not isinstance(result, tuple | list)
        values = [result] if is_lone else result
        runner.batch.update(zip(self.output_key, values, strict=False))


class Mixup(Stateful, RunnerCallback):
    """Mixes each row of the named values with the next row."""

    _state_keys = keys(is_required="_is_required")

    def __init__(
        self,
        keys: str | Sequence[str],
        alpha: float = 0.2,
        mode: str = "replace",
        on_train_only: bool = True,
    ) -> None:
        super().__init__(self._order_named("Internal"))
        if not isinstance(keys, Iterable):
            raise UsageError(f"MixupCallback takes a key or a list of keys, not {keys!r}")
        if alpha < 0 or mode not in ("add", "replace"):
            raise UsageError("MixupCallback takes `alpha` from 0, and `mode` add or replace")
        self.keys, self.alpha, self.mode = _as_list(keys), alpha, mode
        self.on_train_only = on_train_only
        self._is_required = True

    def describe(self) -> Mixing:
        return Mixing(
            method="mixup",
            keys=tuple(self.keys),
            alpha=self.alpha,
            on_train_only=self.on_train_only,
            partner="next",
            appends=self.mode == "add",
        )

    def on_loader_start(self, runner: RunnerState) -> None:
        self._is_required = runner.is_train_loader or not self.on_train_only

    def on_batch_start(self, runner: RunnerState) -> None:
        if self._is_required:
            values = [pick(runner.batch, key, "batch key") for key in self.keys]
            mixed = mixup_batch(values, alpha=self.alpha, mode=self.mode)
            runner.batch.update(zip(self.keys, mixed, strict=True))


class Aggregating(RunnerCallback):
    """Makes one metric of several. The loader's value is made anew from the loader's metrics."""

    def __init__(
        self,
        metric_key: str,
        metrics: Any = None,
        mode: Any = "mean",
        scope: str = "batch",
        multiplier: float = 1.0,
    ) -> None:
        super().__init__(self._order_named("MetricAggregation"))
        if not isinstance(metric_key, str) or scope not in ("batch", "loader"):
            raise UsageError("`metric_key` must be a name, and `scope` batch or loader")
        self.metrics = metrics if callable(mode) else aggregation.normalise_selection(metrics, mode)
        self.metric_key, self.mode, self.multiplier = metric_key, mode, multiplier
        self.scope: Any = scope  # batch or loader, where 21.x otherwise has a `CallbackScope`

    def describe(self) -> Aggregation:
        scopes = ("batch", "loader") if self.scope == "batch" else ("loader",)
        terms = self.metric_key, self.metrics, self.mode
        return aggregation.describe(*terms, multiplier=self.multiplier, scopes=scopes)

    def on_batch_end(self, runner: RunnerState) -> None:
        if self.scope == "batch":
            self.__process("batch", runner.batch_metrics, runner)

    def on_loader_end(self, runner: RunnerState) -> None:
        values = runner.loader_metrics
        if self.metrics is None and self.scope == "batch" and not callable(self.mode):
            # A score of the whole loader, such as AUC, was no term of the batches' total.
            of_batches = optional(runner, "batch_metrics", Mapping, values)
            values = {name: value for name, value in values.items() if name in of_batches}
        self.__process("loader", values, runner)
        runner.loader_metrics.update(values)

    def __process(self, *arguments: Any) -> None:
        """An override from before 21.08 takes no scope."""
        takes_scope = self._process_metrics.__code__.co_argcount != 3
        self._process_metrics(*arguments[0 if takes_scope else 1 :])

    def _process_metrics(self, *arguments: Any) -> None:
        *scope, metrics, runner = arguments
        value = self.__aggregate(metrics, runner)
        metrics[self.metric_key] = float(value) if scope == ["loader"] else value

    def __aggregate(self, metrics: Mapping[str, Any], runner: RunnerState) -> Any:
        combine = vars(self).get("aggregation_fn", self.__combine)
        if callable(self.mode):
            return combine(metrics, runner) * self.multiplier
        terms = self._select_terms(metrics)
        # A stand-in need have no device while all terms are tensors.
        device = optional(self._run_view(runner), "device", torch.device | str | int, None)
        terms = [torch.as_tensor(term, dtype=torch.float32, device=device) for term in terms]
        return combine(terms) * self.multiplier

    def __combine(self, terms: Any, *runner: RunnerState) -> Any:
        if callable(self.mode):
            return self.mode(terms, *runner)
        return aggregation.combine(terms, self.mode)

    # An attribute in Catalyst, so it is replaced by assignment and not by a subclass's method.
    aggregation_fn = __combine

    def _select_terms(self, metrics: Mapping[str, Any]) -> list[Any]:
        return self._get_metrics_list(metrics)

    def _get_metrics_list(self, metrics: Mapping[str, Any]) -> list[Any]:
        return aggregation.select(metrics, self.metrics)
