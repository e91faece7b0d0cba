"""A stage of a 19.x experiment, as the runtime sees it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import torch

from bridge.base.lookup import require_valid_loader
from bridge.base.numbers import as_epochs
from bridge.base.ranks import agreed
from bridge.base.state import Stateful, keys
from bridge.errors import UsageError
from bridge.generations.experiments.idle import IdleOptimizerGuard, guard_for, is_first_stage
from bridge.generations.v19 import events, resuming
from bridge.generations.v19.callbacks.logging import ConsoleLogger
from bridge.generations.v19.callbacks.optimizer import OptimizerCallback
from bridge.generations.v19.defaults import members
from bridge.generations.v19.release import quirks
from bridge.runtime.events import fire
from bridge.runtime.host import DETACHED, Host
from bridge.runtime.legacy_scaling import scaling_from
from bridge.runtime.loop.step_limits import followers
from bridge.runtime.scaling import Scaling
from bridge.runtime.stage import Stage, find_loss, is_training_loader
from bridge.utils.devices import get_device
from bridge.utils.loaders import (
    length_of,
    measured_batch_size,
    nominal_batch_size,
    set_sampler_epoch,
)
from bridge.utils.misc import maybe_recursive_call
from bridge.utils.seeding import set_global_seed

if TYPE_CHECKING:
    from bridge.generations.v19.runner import Runner


class ExperimentStage(Stateful, Stage):
    _state_keys = keys(epochs_done="_epochs_done", goes_on="_goes_on", guard="_guard")

    def __init__(self, runner: Runner, name: str) -> None:
        self.runner = runner
        self.title = name
        self._host = DETACHED
        self._loaders: Mapping[str, Any] = {}
        self._loader: Any = None
        self._epochs = self._epochs_done = 0
        self._goes_on = False
        self._guard: IdleOptimizerGuard | None = None

    @property
    def trains(self) -> bool:
        return not self.title.startswith("infer")

    @property
    def needs_gradients(self) -> bool:
        return bool(self.runner.state.need_backward)

    @property
    def is_verbose(self) -> bool:
        experiment = self.runner.experiment
        if quirks().state_owns_loggers:
            return bool(experiment.get_state_params(self.title).get("verbose"))
        return bool(getattr(experiment, "_verbose", False))

    @property
    def preferred_device(self) -> torch.device:
        device = self.runner.device
        return get_device() if device is None else torch.device(device)

    @property
    def scaling(self) -> Scaling:
        params = self.runner.experiment.distributed_params
        if params and "apex" not in quirks().later_flags:  # any setting meant Apex
            params = {"apex": True, **params}
        return scaling_from(self.preferred_device, params)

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
        return self.runner.state.metrics.batch_values or {}

    @property
    def callbacks(self) -> Mapping[Any, Any]:
        return dict(enumerate(members(self.runner.callbacks)))

    @property
    def model(self) -> Any:
        return self.runner.model

    @property
    def optimizer(self) -> Any:
        return self.runner.state.optimizer

    @property
    def loaders(self) -> Mapping[str, Any]:
        return self._loaders

    @property
    def num_epochs(self) -> int:
        return self.runner.experiment.get_state_params(self.title).get("num_epochs", 1)

    @property
    def epochs_left(self) -> int:
        if not self._goes_on:
            return 0
        if quirks().resumes_inside_stage:
            return max(self.runner.state.num_epochs - self.runner.state.stage_epoch, 0)
        return max(self._epochs - self._epochs_done, 0)

    @property
    def loss(self) -> Any:
        state = self.runner.state
        losses = state.loss if isinstance(state.loss, dict) else {}
        last_computed = next(reversed(losses), None)  # a total comes after its parts
        return find_loss(state.metrics.batch_values or {}, "loss", last_computed)

    @property
    def epoch_metrics(self) -> Mapping[str, Mapping[str, Any]]:
        return self.runner.state.metrics.epoch_values or {}

    @property
    def prints_metrics(self) -> bool:
        return any(isinstance(logger, ConsoleLogger) for logger in members(self.runner.loggers))

    def attach(self, host: Host) -> None:
        self._host = self.runner._host = host
        if self.runner.state is not None:
            self.runner.state._host = host

    def start(self, num_epochs: int | None) -> None:
        runner, experiment = self.runner, self.runner.experiment
        if runner.device is None or self.preferred_device != self._host.device:
            runner.device = self._host.device
        getattr(runner, quirks().stage_method)(self.title)
        state = runner.state
        state._host = self._host
        self._host.is_check_run = runner._check_run
        if num_epochs is not None:
            state.num_epochs = num_epochs
        if quirks().runner_holds_loaders:
            self._loaders = runner.loaders
        else:
            self._loaders = experiment.get_loaders(self.title)
            events.take_callbacks(runner, self.title)
        if quirks().resumes_inside_stage or is_first_stage(self.title, experiment):
            resuming.resume_without_callback(state, members(runner.callbacks))
        events.announce(runner, "stage", "start")
        self._epochs, self._epochs_done, self._goes_on = as_epochs(state.num_epochs), 0, True

    def start_epoch(self) -> None:
        runner, state = self.runner, self.runner.state
        if not quirks().resumes_inside_stage:
            state.stage_epoch = self._epochs_done
        events.announce(runner, "epoch", "start")
        if quirks().seeds_epoch:
            self._seed_epoch()
        if quirks().runner_holds_loaders:
            runner._prepare_for_epoch(stage=self.title, epoch=state.stage_epoch)
            self._loaders = runner.loaders
        if self.trains:
            require_valid_loader(self._loaders, state.valid_loader)
        if not self.trains and any(map(is_training_loader, self._loaders)):
            fix = "rename the stage, or the loaders that start with `train`"
            raise UsageError(f"the stage `{self.title}` infers, and cannot train", fix=fix)
        if state.stage_epoch == 0 and is_first_stage(self.title, runner.experiment):
            self._guard = guard_for(state.optimizer, members(runner.callbacks), OptimizerCallback)

    def start_evaluation(self) -> None:
        self.runner.state.metrics.begin_epoch()

    def start_loader(self, name: str, loader: Any) -> None:
        runner, state = self.runner, self.runner.state
        self._loader = loader
        if quirks().state_holds_loaders:
            state.loaders, state.loader = self._loaders, loader
        state.loader_name, state.loader_len = name, length_of(loader) or 0
        state.need_backward = is_training_loader(name)
        maybe_recursive_call(runner.model, "train", mode=state.need_backward)
        if state.need_backward:
            set_sampler_epoch(loader, state.stage_epoch)
        if quirks().reseeds:
            self._seed_epoch()
        events.announce(runner, "loader", "start")

    def _seed_epoch(self) -> None:
        first = self.runner.experiment.initial_seed + quirks().epoch_seed_offset
        set_global_seed(first + self.runner.state.epoch)

    def batches(self) -> Iterator[Any]:
        state, loader = self.runner.state, self._loader
        nominal_size = nominal_batch_size(loader)
        state.batch_size = nominal_size or 0
        state.step = state.step or state.epoch * (length_of(loader) or 0) * state.batch_size
        self._restart_timers()
        for count, batch in enumerate(loader, 1):
            if nominal_size is None:
                state.batch_size = measured_batch_size(batch) or 1
            yield batch
            self._restart_timers()
            if self.runner._check_run and count >= quirks().check_batches:
                return

    def _restart_timers(self) -> None:
        timer = self.runner.state.timer
        timer.reset()
        timer.start("_timers/batch_time")
        timer.start("_timers/data_time")

    def run_batch(self, batch: Any) -> None:
        runner = self.runner
        if quirks().run_batch_fires_events:
            runner._run_batch(batch)
        else:
            moved = runner._batch2device(batch, runner.device)
            events.around_batch(runner, lambda: runner._run_batch(moved))

    def end_loader(self) -> None:
        state = self.runner.state
        events.announce(self.runner, "loader", "end")
        if values := agreed(state.metrics.epoch_values.get(state.loader_name, {})):
            state.metrics.epoch_values[state.loader_name].update(values)

    @property
    def scheduler(self) -> Any:
        return self.runner.state.scheduler

    @property
    def loader_state(self) -> list[Any]:
        return [self, self.runner.state, self.runner.state.metrics]

    def follow_validation(self, unfinished: str) -> bool:
        state = self.runner.state
        state.metrics.end_epoch_train()
        fire(followers(members(self.runner.callbacks), unfinished), "on_epoch_end", state)
        self._restart_timers()
        stops, state.early_stop = state.early_stop, False
        return bool(stops)

    def end_epoch(self) -> None:
        """A stage that ends early leaves `epoch` as it is, so the next one repeats that number."""
        runner, state = self.runner, self.runner.state
        guard, self._guard = self._guard, None
        if guard is not None:
            guard.check(self.title, self._loaders)
        events.announce(runner, "epoch", "end")
        self._epochs_done += 1
        release = quirks()
        if runner._check_run and getattr(state, release.check_counter) >= release.check_last_epoch:
            self._goes_on = False
        elif state.early_stop:
            self._goes_on = state.early_stop = False
        else:
            state.epoch += 1
            if release.resumes_inside_stage:
                state.stage_epoch += 1

    def end(self) -> None:
        events.announce(self.runner, "stage", "end")

    def fail(self, exception: BaseException) -> None:
        self.runner._handle_exception(exception)
