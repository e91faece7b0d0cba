"""A stage of a 20.x experiment, as the runtime sees it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from typing import Any, Protocol

from bridge.base.numbers import as_epochs, epochs_until
from bridge.base.ranks import agreed
from bridge.base.state import keys
from bridge.callbacks.ranking import worst_score
from bridge.descriptions.components import Seeding
from bridge.descriptions.state import StateLayout
from bridge.generations.experiments.idle import guard_for, is_first_stage
from bridge.generations.experiments.stage import BaseExperimentStage, ExperimentRunner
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
from bridge.runtime.events import fire, followers
from bridge.runtime.scaling import Scaling
from bridge.runtime.stage import find_loss


class EventRunner(ExperimentRunner, Protocol):
    """What the stage needs of a 20.x runner."""

    _imposed_epochs: int | None
    _is_running: bool

    def _prepare_for_stage(self, stage: str) -> None: ...
    def _prepare_for_epoch(self, stage: str, epoch: int) -> None: ...
    def _run_event(self, event: str) -> None: ...
    def _run_batch(self, batch: Any = None) -> None: ...


class ExperimentStage(BaseExperimentStage):
    _state_keys = keys(
        stopped="_stopped", schedulers_at_start="_schedulers_at_start", batches_run="_batches_run"
    )
    runner: EventRunner
    _evaluated: Set[str] = frozenset()
    """Loaders that have run, and are not among the stage's own."""

    def __init__(self, runner: EventRunner, name: str) -> None:
        super().__init__(runner, name)
        self._stopped = False
        self._batches_run = 0
        self._schedulers_at_start: list[tuple[Any, int]] = []

    @property
    def scaling(self) -> Scaling:
        return scaling_of(self.runner.experiment, self.preferred_device)

    @property
    def needs_gradients(self) -> bool:
        return bool(self.runner.state.is_train_loader)

    @property
    def batch_metrics(self) -> Mapping[str, Any]:
        return self.runner.state.batch_metrics

    @property
    def callbacks(self) -> Mapping[Any, Any]:
        return self.runner.state.callbacks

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
        state = self.runner.state
        names = sorted({*self.loaders, *self._evaluated}, key=len, reverse=True)
        by_loader: dict[str, dict[str, Any]] = defaultdict(dict)
        for key, value in state.epoch_metrics.items():
            loader = next((name for name in names if key.startswith(f"{name}_")), "_epoch_")
            by_loader[loader][key.removeprefix(f"{loader}_")] = value
        if self._skips_validation():
            by_loader.pop(state.valid_loader, None)
        return by_loader

    def _skips_validation(self) -> bool:
        """Whether the Trainer has left the validation loader out of this epoch."""
        state = self.runner.state
        is_skipped = state.valid_loader in self.runner._host.skipped_loaders
        return is_skipped and state.loader_key != state.valid_loader

    @property
    def prints_metrics(self) -> bool:
        callbacks = self.runner.state.callbacks.values()
        return not self.trains or any(
            check_callback_isinstance(callback, ConsoleLogger) for callback in callbacks
        )

    def start(self, num_epochs: int | None) -> None:
        runner = self.runner
        self._use_host_device()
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
        counting = (member for member in members if hasattr(member, "last_epoch"))
        self._schedulers_at_start = [(member, member.last_epoch) for member in counting]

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
        self.runner.state.need_early_stop = False
        self.runner.state.epoch_metrics = defaultdict(None)

    def start_loader(self, name: str, loader: Any) -> None:
        runner, state = self.runner, self.runner.state
        state.loader_key = name
        if name not in self.loaders:
            self._evaluated = {*self._evaluated, name}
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
    def loader_state(self) -> list[Any]:
        return [self, self.runner, self.runner.state]

    def follow_validation(self, unfinished: str) -> bool:
        state = self.runner.state
        fire(followers(state.callbacks.values(), unfinished), "on_epoch_end", state)
        stops, state.need_early_stop, state.is_best_valid = state.need_early_stop, False, False
        return bool(stops)

    def end_epoch(self) -> None:
        state = self.runner.state
        self._check_optimizer_was_stepped()
        if self._skips_validation():
            # Callbacks read the main metric in every epoch. This one never wins.
            main_metric = f"{state.valid_loader}_{state.main_metric}"
            state.epoch_metrics[main_metric] = worst_score(state.minimize_metric)
        self.runner._run_event("on_epoch_end")
        if not has_callback(state.callbacks, ISchedulerCallback):
            self._warn_of_idle_schedulers()
        self._stopped = state._host.decide_stop(bool(state.need_early_stop))
        state.need_early_stop = False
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

    def _describe_seeding(self) -> Seeding:
        state, seed = self.runner.state, self.runner.experiment.initial_seed
        return Seeding(
            model=seed,
            data=seed,
            first_epoch=loop.epoch_seed(self.runner, state.global_epoch - state.epoch + 1),
            counts_across_stages=quirks().counters_span_stages,
            early_stop_repeats_seed=not quirks().early_stop_advances_epoch,
            data_comes_last=not (quirks().loaders_come_first or quirks().runner_hears_events),
        )

    def _describe_state(self) -> StateLayout:
        release, state = quirks(), self.runner.state
        hears = release.runner_hears_events
        return StateLayout(
            style="flat_metrics",
            settings=self._settings_among(stage_params_of(self.runner.experiment, self.title)),
            state_is_runner=not release.has_state,
            postprocesses_model=release.has_model_hooks,
            run_end_event="on_experiment_end" if hears else None,
            runner_hears_events=hears,
            move_method="_handle_device" if hears else "_batch2device",
            batch_method="forward" if release.forward_handles_batch else "_handle_batch",
            follows_new_batch=hears,
            first_global_epoch=state.global_epoch - state.epoch + 1,
            first_batch_step=release.first_batch_step,
            counts_real_samples=release.counts_real_samples,
        )
