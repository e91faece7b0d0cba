"""A stage of a 20.x experiment, as the runtime sees it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from bridge.base.numbers import as_epochs, epochs_until
from bridge.base.ranks import agreed
from bridge.base.state import Stateful, keys
from bridge.generations.experiments.idle import IdleOptimizerGuard, guard_for, is_first_stage
from bridge.generations.v20 import loop
from bridge.generations.v20.callback import check_callback_isinstance
from bridge.generations.v20.callbacks.logging import ConsoleLogger
from bridge.generations.v20.callbacks.optimizer import IOptimizerCallback
from bridge.generations.v20.callbacks.scheduler import ISchedulerCallback
from bridge.generations.v20.components import scaling_of
from bridge.generations.v20.defaults import has_callback
from bridge.generations.v20.experiment import Experiment, SupervisedExperiment
from bridge.generations.v20.preparation import stage_params_of
from bridge.generations.v20.release import quirks
from bridge.notices import notify
from bridge.runtime.events import fire
from bridge.runtime.host import Host
from bridge.runtime.loop.step_limits import followers
from bridge.runtime.scaling import Scaling
from bridge.runtime.stage import Stage, find_loss
from bridge.utils.devices import get_device


class ExperimentStage(Stateful, Stage):
    _state_keys = keys(
        stopped="_stopped",
        schedulers_at_start="_schedulers_at_start",
        batches_run="_batches_run",
        guard="_guard",
    )

    def __init__(self, runner: Any, name: str) -> None:
        self.runner = runner
        self.title = name
        self._stopped = False
        self._loader: Any = None
        self._batches_run = 0
        self._schedulers_at_start: list[tuple[Any, int]] = []
        self._guard: IdleOptimizerGuard | None = None

    @property
    def trains(self) -> bool:
        return not self.title.startswith("infer")

    @property
    def is_verbose(self) -> bool:
        return bool(getattr(self.runner.experiment, "_verbose", False))

    @property
    def preferred_device(self) -> torch.device:
        return torch.device(self.runner.device or get_device())

    @property
    def scaling(self) -> Scaling:
        return scaling_of(self.runner.experiment, self.preferred_device)

    @property
    def needs_gradients(self) -> bool:
        return bool(self.runner.state.is_train_loader)

    @property
    def logdir(self) -> Any:
        return getattr(self.runner.experiment, "logdir", None)

    @property
    def state(self) -> Any:
        return self.runner.state

    @property
    def hparams(self) -> Mapping[str, Any]:
        return getattr(self.runner.experiment, "_config", None) or {}

    @property
    def batch_metrics(self) -> Mapping[str, Any]:
        return self.runner.state.batch_metrics

    @property
    def callbacks(self) -> Mapping[Any, Any]:
        return self.runner.state.callbacks

    @property
    def model(self) -> Any:
        return self.runner.model

    @property
    def optimizer(self) -> Any:
        return self.runner.state.optimizer

    @property
    def loaders(self) -> Mapping[str, Any]:
        return self.runner.state.loaders

    @property
    def num_epochs(self) -> int:
        return stage_params_of(self.runner.experiment, self.title).get("num_epochs", 1)

    @property
    def epochs_left(self) -> int:
        state = self.runner.state
        return 0 if self._stopped else epochs_until(state.num_epochs + 1, state.epoch)

    @property
    def loss(self) -> Any:
        return find_loss(self.runner.state.batch_metrics, "loss")

    @property
    def epoch_metrics(self) -> Mapping[str, Mapping[str, Any]]:
        longest_first = sorted(self.loaders, key=len, reverse=True)
        by_loader: dict[str, dict[str, Any]] = defaultdict(dict)
        for name, value in self.runner.state.epoch_metrics.items():
            loader = next((it for it in longest_first if name.startswith(f"{it}_")), "_epoch_")
            by_loader[loader][name.removeprefix(f"{loader}_")] = value
        return by_loader

    @property
    def prints_metrics(self) -> bool:
        callbacks = self.runner.state.callbacks.values()
        return not self.trains or any(
            check_callback_isinstance(c, ConsoleLogger) for c in callbacks
        )

    def attach(self, host: Host) -> None:
        self.runner._host = host
        if self.runner.state is not None:
            self.runner.state._host = host

    def start(self, num_epochs: int | None) -> None:
        runner = self.runner
        if runner.device is None or self.preferred_device != runner._host.device:
            runner.device = runner._host.device
        runner._imposed_epochs, self._stopped = num_epochs, False
        if not quirks().runner_hears_events:
            runner._prepare_for_stage(self.title)
        runner._run_event("on_stage_start")
        epochs = runner.state.num_epochs
        if not isinstance(epochs, float) or epochs.is_integer():
            runner.state.num_epochs = as_epochs(epochs)
        self._watch_schedulers(runner.state.scheduler)

    def _watch_schedulers(self, scheduler: Any) -> None:
        members = scheduler.values() if isinstance(scheduler, dict) else [scheduler]
        counting = (it for it in members if hasattr(it, "last_epoch"))
        self._schedulers_at_start = [(it, it.last_epoch) for it in counting]

    def _counts_on_callbacks(self) -> bool:
        """`dl.Runner.train` leaves the optimizer to the runner's own code."""
        experiment = self.runner.experiment
        if isinstance(experiment, Experiment):
            return isinstance(experiment, SupervisedExperiment)
        return is_first_stage(self.title, experiment)

    def start_epoch(self) -> None:
        runner, state = self.runner, self.runner.state
        if state.epoch == 1 and self._counts_on_callbacks():
            self._guard = guard_for(state.optimizer, state.callbacks.values(), IOptimizerCallback)
        if quirks().runner_hears_events:
            runner._run_event("on_epoch_start")
            return
        loop.seed_epoch(runner)
        runner._run_event("on_epoch_start")
        runner._prepare_for_epoch(stage=self.title, epoch=state.epoch)
        loop.check_loaders(state)

    def start_evaluation(self) -> None:
        self.runner.state.epoch_metrics = defaultdict(None)

    def start_loader(self, name: str, loader: Any) -> None:
        runner, state = self.runner, self.runner.state
        state.loader_key = name
        if quirks().runner_hears_events:
            state.loader = loader
            runner._run_event("on_loader_start")
            self._loader = state.loader  # a listener may have put another in its place
        else:
            loop.enter_loader(runner, loader)
            runner._run_event("on_loader_start")
            loop.size_loader(state, loader)
            self._loader = loader

    def batches(self) -> Iterator[Any]:
        state = self.runner.state
        for step, batch in enumerate(self._loader, quirks().first_batch_step):
            state.loader_batch_step = step
            yield batch
            if state.need_early_stop:
                state.need_early_stop = False
                return

    def run_batch(self, batch: Any) -> None:
        runner, state = self.runner, self.runner.state
        self._batches_run += 1
        if quirks().runner_hears_events:
            state.input = batch
            runner._run_batch()
        else:
            state.global_batch_step += 1
            runner._run_batch(batch)

    def end_loader(self) -> None:
        self.runner._run_event("on_loader_end")
        self.runner.state.epoch_metrics.update(agreed(self.runner.state.epoch_metrics))

    @property
    def scheduler(self) -> Any:
        return self.runner.state.scheduler

    @property
    def loader_state(self) -> list[Any]:
        return [self, self.runner, self.runner.state]

    def follow_validation(self, unfinished: str) -> bool:
        state = self.runner.state
        fire(followers(state.callbacks.values(), unfinished), "on_epoch_end", state)
        stops, state.need_early_stop, state.is_best_valid = state.need_early_stop, False, False
        return bool(stops)

    def end_epoch(self) -> None:
        state = self.runner.state
        guard, self._guard = self._guard, None
        if guard is not None:
            guard.check(self.title, state.loaders)
        self.runner._run_event("on_epoch_end")
        if not has_callback(state.callbacks, ISchedulerCallback):
            self._warn_of_idle_schedulers()
        self._stopped, state.need_early_stop = bool(state.need_early_stop), False
        advances = quirks().early_stop_advances_epoch or not self._stopped
        if advances and not quirks().runner_hears_events:
            loop.advance_epoch(state)

    def end(self) -> None:
        self._warn_of_idle_schedulers()
        self.runner._run_event("on_stage_end")
        if quirks().runner_hears_events and not self.runner._is_running:
            self.runner._run_event("on_experiment_end")  # under the user's own Trainer

    def _warn_of_idle_schedulers(self) -> None:
        for scheduler, position in self._schedulers_at_start:
            if self.trains and self._batches_run and scheduler.last_epoch == position:
                notify(
                    f"nothing stepped the {type(scheduler).__name__} in stage `{self.title}` so "
                    "far, as in Catalyst: that takes a SchedulerCallback, or the runner's own code"
                )
        self._schedulers_at_start = []

    def fail(self, exception: BaseException) -> None:
        self.runner._handle_exception(exception)
