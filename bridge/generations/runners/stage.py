"""What the stages of 21.x and 22.x share, as the runtime sees them."""

import contextlib
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import torch

from bridge.base.introspection import is_ours
from bridge.base.state import Stateful, keys
from bridge.config.preflight.watching import check_built_loaders
from bridge.descriptions.components import MainMetric, Seeding, StagePlan
from bridge.descriptions.state import StateLayout
from bridge.generations.common.optimizers import setups_of
from bridge.generations.common.supervised import describe_forward
from bridge.generations.runners.core import BaseRunner
from bridge.generations.runners.scaling import with_flags
from bridge.runtime.events import fire, followers
from bridge.runtime.host import Host
from bridge.runtime.scaling import Scaling
from bridge.runtime.stage import Stage, find_loss, is_training_loader


class BaseRunnerStage(Stateful, Stage):
    """Each step fires the runner's event of that name."""

    _state_keys = keys(has_checked_loaders="_has_checked_loaders")
    _has_checked_loaders = False
    _console_logger: ClassVar[type]
    runner: BaseRunner

    def __init__(self, runner: BaseRunner) -> None:
        self.runner = runner
        self._was_started = False

    @property
    def trains(self) -> bool:
        runner = self.runner
        loaders = getattr(runner, "_loaders", None)
        builds_its_own = not is_ours(getattr(type(runner), "get_loaders", None))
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
    def loss(self) -> Any:
        return find_loss(self.runner.batch_metrics, getattr(self.runner, "_loss_key", "loss"))

    @property
    def epoch_metrics(self) -> Mapping[str, Mapping[str, Any]]:
        metrics = self.runner.epoch_metrics
        return {name: values for name, values in metrics.items() if isinstance(values, Mapping)}

    @property
    def prints_metrics(self) -> bool:
        loggers = self.runner.loggers.values()
        return any(isinstance(logger, self._console_logger) for logger in loggers)

    def attach(self, host: Host) -> None:
        self.runner.engine._attach(host)

    def start_epoch(self) -> None:
        if not self._has_checked_loaders:
            self._has_checked_loaders = True
            check_built_loaders(self.runner)
        self.runner._run_event("on_epoch_start")

    def start_evaluation(self) -> None:
        self.runner.need_early_stop = False
        self.runner.epoch_metrics = defaultdict(None, _epoch_={})

    def start_loader(self, name: str, loader: Any) -> None:
        self.runner.loader_key, self.runner.loader = name, loader
        self.runner._run_event("on_loader_start")

    def end_loader(self) -> None:
        self.runner._run_event("on_loader_end")

    def follow_validation(self, unfinished: str) -> bool:
        runner = self.runner
        fire(followers(runner.callbacks.values(), unfinished), "on_epoch_end", runner)
        stops, runner.need_early_stop = runner.need_early_stop, False
        return bool(stops)

    def end_epoch(self) -> None:
        runner = self.runner
        by_trainer = runner.engine._host.skipped_loaders.difference(runner._skipped_loaders)
        runner._skipped_loaders = [*runner._skipped_loaders, *sorted(by_trainer)]
        runner._run_event("on_epoch_end")
        runner.need_early_stop = runner.engine._host.decide_stop(bool(runner.need_early_stop))

    def _exception_events(self) -> tuple[str, ...]:
        return ("on_exception",)

    def fail(self, exception: BaseException) -> None:
        self.runner.exception = exception
        try:
            for event in self._exception_events():
                self.runner._run_event(event)
        finally:
            with contextlib.suppress(Exception):  # the first error is the one to report
                self.runner.flush_log()

    def describe(self) -> StagePlan:
        """Ask it after `start`."""
        forward = describe_forward(self.runner)
        return StagePlan(
            name=self.title,
            num_epochs=self.num_epochs,
            loaders={name: is_training_loader(name) for name in self.loaders},
            seeding=self._describe_seeding(),
            forward=forward and replace(forward, outputs_join_batch=True),
            main_metric=self._describe_main_metric(),
            optimizers=setups_of(self.optimizer),
            state=self._describe_state(),
        )

    @abstractmethod
    def _describe_seeding(self) -> Seeding: ...

    def _describe_state(self) -> StateLayout:
        names = "stage_key seed logdir hparams _logdir _hparams _seed _valid_loader _valid_metric"
        known = (name for name in names.split() if hasattr(self.runner, name))
        return StateLayout(
            style="shared_batch",
            settings={name: getattr(self.runner, name) for name in known},
            runner_hears_events=True,
            move_method="_process_batch" if hasattr(self.runner, "_process_batch") else None,
            batch_method="handle_batch",
            follows_new_batch=True,
            first_global_epoch=1,
        )

    def _describe_main_metric(self) -> MainMetric | None:
        """Only `train` has one; a config leaves the ranking to its callbacks."""
        loader = getattr(self.runner, "_valid_loader", None)
        metric = getattr(self.runner, "_valid_metric", None)
        if loader is None or metric is None:
            return None
        minimize = getattr(self.runner, "_minimize_valid_metric", None)
        return MainMetric(loader=loader, metric=metric, minimize=minimize)
