"""A stage of a 19.x experiment, as the runtime sees it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import torch

from bridge.errors import UsageError, suggest
from bridge.faces.v19.callback import LoggerCallback
from bridge.faces.v19.callbacks.logging import ConsoleLogger
from bridge.faces.v19.release import quirks
from bridge.runtime.events import sort_by_order
from bridge.runtime.host import DETACHED, Host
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
    from bridge.faces.v19.runner import Runner

_LAST_CHECK_EPOCH = 3


class ExperimentStage(Stage):
    def __init__(self, runner: Runner, name: str) -> None:
        self.runner = runner
        self.title = name
        self._host = DETACHED
        self._loaders: Mapping[str, Any] = {}
        self._loader: Any = None
        self._epochs: int | None = None
        self._epochs_done = 0

    @property
    def trains(self) -> bool:
        return not self.title.startswith("infer")

    @property
    def is_verbose(self) -> bool:
        return bool(getattr(self.runner.experiment, "_verbose", False))

    @property
    def preferred_device(self) -> torch.device:
        device = self.runner.device
        return get_device() if device is None else torch.device(device)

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
        return max((self._epochs or 0) - self._epochs_done, 0)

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
        return any(isinstance(logger, ConsoleLogger) for logger in self.runner.loggers.values())

    def attach(self, host: Host) -> None:
        self._host = host
        if self.runner.state is not None:
            self.runner.state._host = host

    def start(self, num_epochs: int | None) -> None:
        runner, experiment = self.runner, self.runner.experiment
        if runner.device is None or self.preferred_device != self._host.device:
            runner.device = self._host.device
        runner._prepare_for_stage(self.title)
        state = runner.state
        state._host = self._host
        if num_epochs is not None:
            state.num_epochs = num_epochs
        self._loaders = experiment.get_loaders(self.title)
        callbacks = sort_by_order(experiment.get_callbacks(self.title))
        loggers = {key: it for key, it in callbacks.items() if isinstance(it, LoggerCallback)}
        state.loggers = runner.loggers = sort_by_order(loggers)
        runner.callbacks = sort_by_order({k: it for k, it in callbacks.items() if k not in loggers})
        runner._run_event("stage", moment="start")
        self._epochs, self._epochs_done = state.num_epochs, 0
        if not isinstance(self._epochs, int):
            raise UsageError(f"`num_epochs` must be a whole number, not {self._epochs!r}")

    def start_epoch(self) -> None:
        state = self.runner.state
        state.stage_epoch = self._epochs_done
        self.runner._run_event("epoch", moment="start")
        if self.trains and state.valid_loader not in self._loaders:
            fix = f"set `valid_loader`: {suggest(state.valid_loader, self._loaders)}"
            raise UsageError(f"there is no validation loader `{state.valid_loader}`", fix=fix)
        if not self.trains and any(map(is_training_loader, self._loaders)):
            fix = "rename the stage, or the loaders that start with `train`"
            raise UsageError(f"the stage `{self.title}` infers, and cannot train", fix=fix)

    def start_evaluation(self) -> None:
        self.runner.state.metrics.begin_epoch()

    def start_loader(self, name: str, loader: Any) -> None:
        runner, state = self.runner, self.runner.state
        self._loader = loader
        state.loader_name, state.loader_len = name, length_of(loader) or 0
        state.need_backward = is_training_loader(name)
        maybe_recursive_call(runner.model, "train", mode=state.need_backward)
        if state.need_backward:
            set_sampler_epoch(loader, state.stage_epoch)
        set_global_seed(runner.experiment.initial_seed + state.epoch + quirks().epoch_seed_offset)
        runner._run_event("loader", moment="start")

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
        self.runner._run_batch(batch)

    def end_loader(self) -> None:
        self.runner._run_event("loader", moment="end")

    def end_epoch(self) -> None:
        """A stage that ends early leaves `epoch` as it is, so the next one repeats that number."""
        runner, state = self.runner, self.runner.state
        runner._run_event("epoch", moment="end")
        self._epochs_done += 1
        if runner._check_run and state.epoch >= _LAST_CHECK_EPOCH:
            self._epochs = self._epochs_done
        elif state.early_stop:
            self._epochs, state.early_stop = self._epochs_done, False
        else:
            state.epoch += 1

    def end(self) -> None:
        self.runner._run_event("stage", moment="end")

    def fail(self, exception: BaseException) -> None:
        self.runner._handle_exception(exception)
