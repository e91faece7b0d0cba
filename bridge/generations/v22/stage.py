"""A 22.x experiment as the runtime's one stage."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import torch

from bridge.base.numbers import epochs_until
from bridge.base.state import Stateful, keys
from bridge.config.preflight.watching import check_built_loaders
from bridge.generations.runners.scaling import with_flags
from bridge.generations.v22.loggers import ConsoleLogger
from bridge.notices import notify
from bridge.runtime.events import fire
from bridge.runtime.host import DETACHED, Host
from bridge.runtime.loop.step_limits import followers
from bridge.runtime.scaling import Scaling
from bridge.runtime.stage import Stage, find_loss, is_training_loader

if TYPE_CHECKING:
    from bridge.generations.v22.core import IRunner


class ExperimentStage(Stateful, Stage):
    _state_keys = keys(has_checked_loaders="_has_checked_loaders")
    _has_checked_loaders = False

    def __init__(self, runner: IRunner) -> None:
        self.runner = runner
        self._imposed_epochs: int | None = None
        self._own_epochs = vars(runner).get("_num_epochs")
        self._was_started = False

    @property
    def trains(self) -> bool:
        runner = self.runner
        loaders = getattr(runner, "_loaders", None)
        builds_its_own = not type(runner).get_loaders.__module__.startswith("bridge.")
        if builds_its_own or not loaders or getattr(runner, "_optimizer", None) is not None:
            return True
        return any(map(is_training_loader, loaders))

    @property
    def needs_gradients(self) -> bool:
        return bool(self.runner.is_train_loader)

    @property
    def is_verbose(self) -> bool:
        return bool(getattr(self.runner, "_verbose", False))

    @property
    def preferred_device(self) -> torch.device:
        return self.scaling.device

    @property
    def scaling(self) -> Scaling:
        return with_flags(self.runner.engine._scaling, self.runner._engine_flags)

    @property
    def model(self) -> Any:
        built, given = self.runner.model, getattr(self.runner, "_model", None)
        first, second = (built, given) if self._was_started else (given, built)
        return second if first is None else first

    @property
    def optimizer(self) -> Any:
        return self.runner.optimizer

    @property
    def loaders(self) -> Mapping[str, Any]:
        return self.runner.loaders

    @property
    def num_epochs(self) -> int:
        return self.runner.num_epochs if self._imposed_epochs is None else self._imposed_epochs

    @property
    def epochs_left(self) -> int:
        runner = self.runner
        return 0 if runner.need_early_stop else epochs_until(self.num_epochs, runner.epoch_step)

    @property
    def loss(self) -> Any:
        return find_loss(self.runner.batch_metrics, getattr(self.runner, "_loss_key", "loss"))

    @property
    def epoch_metrics(self) -> Mapping[str, Mapping[str, Any]]:
        metrics = self.runner.epoch_metrics
        return {name: values for name, values in metrics.items() if isinstance(values, Mapping)}

    @property
    def prints_metrics(self) -> bool:
        return any(isinstance(logger, ConsoleLogger) for logger in self.runner.loggers.values())

    def attach(self, host: Host) -> None:
        self.runner.engine._attach(host)
        if host is DETACHED and self._imposed_epochs is not None:
            vars(self.runner)["_num_epochs"], self._imposed_epochs = self._own_epochs, None

    def start(self, num_epochs: int | None) -> None:
        self._imposed_epochs, self._was_started = num_epochs, True
        if num_epochs is not None:
            vars(self.runner)["_num_epochs"] = num_epochs  # what `Runner.num_epochs` reports
        self.runner._run_event("on_experiment_start")

    def start_epoch(self) -> None:
        if not self._has_checked_loaders:
            self._has_checked_loaders = True
            check_built_loaders(self.runner)
        self.runner._run_event("on_epoch_start")

    def start_evaluation(self) -> None:
        self.runner.need_early_stop = False
        self.runner.epoch_metrics = defaultdict(None, _epoch_={})

    def start_loader(self, name: str, loader: Any) -> None:
        self._drop_stop_before_training(name)
        self.runner.loader_key, self.runner.loader = name, loader
        self.runner._run_event("on_loader_start")

    def _drop_stop_before_training(self, name: str) -> None:
        """A stop that is left from validation would keep the model from ever seeing a batch."""
        runner = self.runner
        follows_validation = (
            runner.loader_key in runner.epoch_metrics and not runner.is_train_loader
        )
        if runner.need_early_stop and follows_validation and is_training_loader(name):
            notify(f"`{name}` trains after a stop in `{runner.loader_key}`; Catalyst skipped it")
            runner.need_early_stop = False

    def batches(self) -> Iterator[Any]:
        runner = self.runner
        for number, batch in enumerate(runner.loader):
            runner.batch = batch
            # Tested after the fetch, so a stop on a loader's last batch empties the next loader.
            if runner.need_early_stop:
                runner.need_early_stop = False
                if number == 0:
                    self.__skip_loader()
                return
            yield batch

    def __skip_loader(self) -> None:
        name = self.runner.loader_key
        self.runner._skipped_loaders = [*self.runner._skipped_loaders, name]
        notify(f"`need_early_stop` was set as `{name}` began, so it runs no batch, as in Catalyst")

    def run_batch(self, batch: Any) -> None:
        runner = self.runner
        runner.batch = batch
        runner._run_event("on_batch_start")
        runner.handle_batch(batch=runner.batch)
        runner._run_event("on_batch_end")

    def end_loader(self) -> None:
        self.runner._run_event("on_loader_end")

    def follow_validation(self, unfinished: str) -> bool:
        runner = self.runner
        fire(followers(runner.callbacks.values(), unfinished), "on_epoch_end", runner)
        stops, runner.need_early_stop = runner.need_early_stop, False
        return bool(stops)

    def end_epoch(self) -> None:
        self.runner._run_event("on_epoch_end")

    def end(self) -> None:
        self.runner._run_event("on_experiment_end")

    def fail(self, exception: BaseException) -> None:
        self.runner.exception = exception
        try:
            self.runner._run_event("on_exception")
        finally:
            with contextlib.suppress(Exception):  # the first error is the one to report
                self.runner.flush_log()
