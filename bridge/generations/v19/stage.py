"""A stage of a 19.x experiment, as the runtime sees it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from bridge.base.lookup import require_valid_loader
from bridge.base.numbers import as_epochs
from bridge.base.ranks import agreed
from bridge.base.state import keys
from bridge.descriptions.components import ForwardPass, Seeding
from bridge.descriptions.state import StateLayout
from bridge.generations.common.supervised import describe_forward
from bridge.generations.experiments.idle import guard_for, is_first_stage
from bridge.generations.experiments.stage import BaseExperimentStage, refuse_training_loaders
from bridge.generations.v19 import events, resuming, schedules
from bridge.generations.v19.callbacks.logging import ConsoleLogger
from bridge.generations.v19.callbacks.optimizer import OptimizerCallback
from bridge.generations.v19.callbacks.scheduler import SchedulerCallback
from bridge.generations.v19.defaults import members
from bridge.generations.v19.release import quirks
from bridge.runtime.events import fire, followers, with_wrapped
from bridge.runtime.legacy_scaling import scaling_from
from bridge.runtime.scaling import Scaling
from bridge.runtime.stage import find_loss, is_training_loader
from bridge.utils.loaders import (
    length_of,
    measured_batch_size,
    nominal_batch_size,
    set_sampler_epoch,
)
from bridge.utils.misc import maybe_recursive_call
from bridge.utils.seeding import set_global_seed


class ExperimentStage(BaseExperimentStage):
    _state_keys = keys(epochs_done="_epochs_done", goes_on="_goes_on")
    runner: events.EventRunner

    def __init__(self, runner: events.EventRunner, name: str) -> None:
        super().__init__(runner, name)
        self._loaders: Mapping[str, Any] = {}
        self._epochs = self._epochs_done = 0
        self._goes_on = False

    @property
    def needs_gradients(self) -> bool:
        return bool(self.runner.state.need_backward)

    @property
    def is_verbose(self) -> bool:
        if quirks().state_owns_loggers:
            return bool(self.runner.experiment.get_state_params(self.title).get("verbose"))
        return super().is_verbose

    @property
    def scaling(self) -> Scaling:
        params = self.runner.experiment.distributed_params
        if params and "apex" not in quirks().later_flags:  # any setting meant Apex
            params = {"apex": True, **params}
        return scaling_from(self.preferred_device, params)

    @property
    def batch_metrics(self) -> Mapping[str, Any]:
        return self.runner.state.metrics.batch_values or {}

    @property
    def callbacks(self) -> Mapping[Any, Any]:
        return dict(enumerate(members(self.runner.callbacks)))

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

    def start(self, num_epochs: int | None) -> None:
        runner, experiment = self.runner, self.runner.experiment
        self._use_host_device()
        getattr(runner, quirks().stage_method)(self.title)
        state = runner.state
        state._host = runner._host
        runner._host.is_check_run = runner._check_run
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
        self._plan_scheduler_steps()

    def _plan_scheduler_steps(self) -> None:
        callbacks = [*with_wrapped(members(self.runner.callbacks))]
        may_stop = bool(self.runner._check_run) or schedules.may_stop_early(callbacks)
        for callback in callbacks:
            if isinstance(callback, SchedulerCallback):
                callback._plan_steps(self.runner.state, self._loaders, self.epochs_left, may_stop)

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
        else:
            refuse_training_loaders(self.title, self._loaders)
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

    def _epoch_seed(self, epoch: int) -> int:
        return self.runner.experiment.initial_seed + quirks().epoch_seed_offset + epoch

    def _seed_epoch(self) -> None:
        set_global_seed(self._epoch_seed(self.runner.state.epoch))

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
            events.around_batch(runner, runner._run_batch, moved)

    def predict_batch(self, batch: Any) -> Any:
        """The earliest releases' `predict_batch` takes a batch that has been moved."""
        if quirks().forward_method == "predict_batch":
            batch = self.runner._batch2device(batch, self.runner.device)
        return self.runner.predict_batch(batch)

    def end_loader(self) -> None:
        state = self.runner.state
        events.announce(self.runner, "loader", "end")
        if values := agreed(state.metrics.epoch_values.get(state.loader_name, {})):
            state.metrics.epoch_values[state.loader_name].update(values)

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
        self._check_optimizer_was_stepped()
        events.announce(runner, "epoch", "end")
        self._epochs_done += 1
        release, state.early_stop = quirks(), state._host.decide_stop(bool(state.early_stop))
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

    def _describe_seeding(self) -> Seeding:
        release, state = quirks(), self.runner.state
        if not release.reseeds:
            return Seeding(model=None, data=None, first_epoch=None, seeds_epoch_start=False)
        done = state.stage_epoch if release.resumes_inside_stage else self._epochs_done
        return Seeding(
            model=self.runner.experiment.initial_seed,
            data=self.runner.experiment.initial_seed,
            first_epoch=self._epoch_seed(state.epoch - done),
            seeds_epoch_start=release.seeds_epoch,
            seeds_epoch_event=False,
            data_comes_last=True,
            skipped_between_stages=release.epochs_skipped_between_stages,
            early_stop_repeats_seed=True,
        )

    def _describe_state(self) -> StateLayout:
        release, state = quirks(), self.runner.state
        return StateLayout(
            style="metric_manager",
            settings=self._settings_among(self.runner.experiment.get_state_params(self.title)),
            state_is_runner=False,
            postprocesses_model=True,
            passes_dict_on=release.passes_dict_output_on,
            loggers=tuple(members(self.runner.loggers)),
            move_method="_batch2device",
            batch_method=release.forward_method,
            batch_is_moved_late=not release.run_batch_fires_events,
            first_global_epoch=state.epoch - state.stage_epoch,
            counts_real_samples=False,
            means_published=release.means_published,
            losses_have_keys=release.averages_losses,
            loss_keys_are_keywords=release.loss_keys_are_keywords,
            ignores_own_compute_loss=release.ignores_own_compute_loss,
        )

    def _describe_forward(self) -> ForwardPass | None:
        forward = describe_forward(self.runner, quirks().forward_method)
        return forward and replace(forward, passes_dict_on=quirks().passes_dict_output_on)
