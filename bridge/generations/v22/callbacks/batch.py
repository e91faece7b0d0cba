"""Callbacks that rewrite the batch or its metrics."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch

from bridge.base.lookup import pick
from bridge.base.state import Stateful, keys
from bridge.callbacks import aggregation
from bridge.errors import UsageError
from bridge.generations.v22.callback import Callback, CallbackOrder
from bridge.generations.v22.registry import REGISTRY
from bridge.utils.mixup import mixup_batch

if TYPE_CHECKING:
    from bridge.generations.v22.core import IRunner


def _as_list(keys: str | Sequence[str]) -> list[str]:
    return [keys] if isinstance(keys, str) else list(keys)


class _AsOneValue(functools.partial[Any]):
    """A subclass's `_handle_value` pairs the output keys with what `transform` returns."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> tuple[Any]:
        return (super().__call__(*args, **kwargs),)


class BatchTransformCallback(Callback):
    """Applies a function to some values of the batch, or without keys to the whole of it."""

    def __init__(
        self,
        transform: Any,
        scope: str,
        input_key: str | Sequence[str] | None = None,
        output_key: str | Sequence[str] | None = None,
        transform_kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(CallbackOrder.Internal)
        if scope not in ("on_batch_start", "on_batch_end"):
            raise TypeError(f"`scope` is on_batch_start or on_batch_end, not {scope!r}")
        if output_key and input_key is None:
            raise TypeError("`output_key` needs an `input_key`")
        bind = _AsOneValue if output_key and isinstance(output_key, str) else functools.partial
        self.transform = bind(REGISTRY.get_if_str(transform), **transform_kwargs or {})
        self.scope = scope
        self.input_key = None if input_key is None else _as_list(input_key)
        self.output_key = _as_list(output_key) if output_key else self.input_key
        # An attribute, as in Catalyst, so a subclass's own `_handle_batch` method is not called.
        self._handle_batch = self._handle_key_value if input_key is None else self._handle_value

    def on_batch_start(self, runner: IRunner) -> None:
        if self.scope == "on_batch_start":
            self._handle_batch(runner)

    def on_batch_end(self, runner: IRunner) -> None:
        if self.scope == "on_batch_end":
            self._handle_batch(runner)

    def _handle_key_value(self, runner: IRunner) -> None:
        runner.batch = self.transform(runner.batch)

    def _handle_value(self, runner: IRunner) -> None:
        assert self.input_key is not None and self.output_key is not None
        result = self.transform(*(pick(runner.batch, key, "batch key") for key in self.input_key))
        # Spreading a lone tensor over one key would keep only its first row.
        is_lone = len(self.output_key) == 1 and not isinstance(result, tuple | list)
        values = [result] if is_lone else result
        runner.batch.update(zip(self.output_key, values, strict=False))


class MixupCallback(Stateful, Callback):
    """Mixes each row of the named values with the next row."""

    _state_keys = keys(is_required="_is_required")

    def __init__(
        self,
        keys: str | Sequence[str],
        alpha: float = 0.2,
        mode: str = "replace",
        on_train_only: bool = True,
    ) -> None:
        super().__init__(CallbackOrder.Internal)
        if alpha < 0 or mode not in ("add", "replace"):
            raise UsageError("MixupCallback takes `alpha` from 0, and `mode` add or replace")
        self.keys, self.alpha, self.mode = _as_list(keys), alpha, mode
        self.on_train_only = on_train_only
        self._is_required = True

    def on_loader_start(self, runner: IRunner) -> None:
        self._is_required = runner.is_train_loader or not self.on_train_only

    def on_batch_start(self, runner: IRunner) -> None:
        if self._is_required:
            values = [pick(runner.batch, key, "batch key") for key in self.keys]
            mixed = mixup_batch(values, alpha=self.alpha, mode=self.mode)
            runner.batch.update(zip(self.keys, mixed, strict=True))


class MetricAggregationCallback(Callback):
    """Makes one metric of several. The loader's value is made anew from the loader's metrics."""

    def __init__(
        self,
        metric_key: str,
        metrics: Any = None,
        mode: Any = "mean",
        scope: str = "batch",
        multiplier: float = 1.0,
    ) -> None:
        super().__init__(CallbackOrder.MetricAggregation)
        if not isinstance(metric_key, str) or scope not in ("batch", "loader"):
            raise UsageError("`metric_key` must be a name, and `scope` batch or loader")
        self.metrics = metrics if callable(mode) else aggregation.normalise_selection(metrics, mode)
        self.metric_key, self.mode, self.scope = metric_key, mode, scope
        self.multiplier = multiplier

    def on_batch_end(self, runner: IRunner) -> None:
        if self.scope == "batch":
            self.__process("batch", runner.batch_metrics, runner)

    def on_loader_end(self, runner: IRunner) -> None:
        values = runner.loader_metrics
        if self.metrics is None and self.scope == "batch" and not callable(self.mode):
            # A score of the whole loader, such as AUC, was no term of the batches' total.
            values = {name: it for name, it in values.items() if name in runner.batch_metrics}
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

    def __aggregate(self, metrics: Mapping[str, Any], runner: IRunner) -> Any:
        if callable(self.mode):
            return self.mode(metrics, runner) * self.multiplier
        terms = [
            torch.as_tensor(term, dtype=torch.float32, device=runner.engine.device)
            for term in self._select_terms(metrics)
        ]
        return aggregation.combine(terms, self.mode) * self.multiplier

    def _select_terms(self, metrics: Mapping[str, Any]) -> list[Any]:
        return self._get_metrics_list(metrics)

    def _get_metrics_list(self, metrics: Mapping[str, Any]) -> list[Any]:
        return aggregation.select(metrics, self.metrics)
