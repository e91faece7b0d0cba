"""A 19.x state, as the shared callbacks see it."""

from collections.abc import Mapping
from typing import Any

from bridge.callbacks.view import optional
from bridge.generations.experiments.view import ExperimentView
from bridge.generations.v19.state import RunnerState


class View(ExperimentView):
    __slots__ = ()
    _getter = "get_key"
    runner: RunnerState

    @property
    def stage(self) -> str:
        return self.runner.stage

    @property
    def epoch(self) -> int:
        return optional(self.runner, "stage_epoch", int, 0) + 1

    @property
    def _epoch_shown(self) -> int:
        """The line of an early stop counted from 0."""
        return self.epoch - 1

    @property
    def global_epoch(self) -> int:
        return self.runner.epoch + 1

    @property
    def loader_name(self) -> str:
        return self.runner.loader_name

    @property
    def loader_length(self) -> int:
        return self.runner.loader_len

    @property
    def is_train_loader(self) -> bool:
        return self.runner.loader_name.startswith("train")

    @property
    def is_training(self) -> bool:
        return self.runner.need_backward

    @property
    def batch_metrics(self) -> dict[str, Any]:
        return self.runner.metrics.batch_values

    @property
    def valid_metrics(self) -> Mapping[str, Any]:
        return self.runner.metrics.valid_values or {}

    def log_rates(self, rate: Any, momentum: Any, key: str | None) -> None:
        for name, value in ("lr", rate), ("momentum", momentum):
            # With one optimizer the field is a number, even if schedulers have keys.
            has_keys = isinstance(getattr(self.runner, name, {}), dict)
            self.runner.set_key(value, key=name, inner_key=key if has_keys else None)

    def stop(self) -> None:
        self.runner.early_stop = True

    def end_quietly(self) -> None:
        self.runner.need_reraise_exception = False
