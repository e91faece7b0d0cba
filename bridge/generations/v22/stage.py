"""A 22.x experiment as the runtime's one stage."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bridge.base.numbers import epochs_until
from bridge.base.ranks import loop_rank
from bridge.data.loaders import DeviceLoader
from bridge.descriptions.components import Seeding
from bridge.descriptions.state import StateLayout
from bridge.generations.runners.core import BaseRunner
from bridge.generations.runners.stage import BaseRunnerStage
from bridge.generations.v22.loggers import ConsoleLogger
from bridge.generations.v22.state import ExperimentRunnerState
from bridge.notices import notify
from bridge.runtime.host import DETACHED, Host
from bridge.runtime.stage import is_training_loader


class StageRunner(BaseRunner, ExperimentRunnerState, ABC):
    """What the stage needs of a runner."""

    @abstractmethod
    def handle_batch(self, batch: Any) -> None:
        """Run the model, and leave in `self.batch` what the callbacks need."""

    def _seed_at(self, epoch: int) -> int:
        return self.seed + max(loop_rank(), 0) + epoch


class ExperimentStage(BaseRunnerStage):
    _console_logger = ConsoleLogger
    runner: StageRunner

    def __init__(self, runner: StageRunner) -> None:
        super().__init__(runner)
        self._imposed_epochs: int | None = None
        self._own_epochs = vars(runner).get("_num_epochs")
        self._is_evaluating = False

    @property
    def num_epochs(self) -> int:
        return self.runner.num_epochs if self._imposed_epochs is None else self._imposed_epochs

    @property
    def epochs_left(self) -> int:
        runner = self.runner
        return 0 if runner.need_early_stop else epochs_until(self.num_epochs, runner.epoch_step)

    def attach(self, host: Host) -> None:
        super().attach(host)
        if host is DETACHED and self._imposed_epochs is not None:
            vars(self.runner)["_num_epochs"], self._imposed_epochs = self._own_epochs, None

    def start(self, num_epochs: int | None) -> None:
        self._imposed_epochs, self._was_started = num_epochs, True
        if num_epochs is not None:
            vars(self.runner)["_num_epochs"] = num_epochs  # what `Runner.num_epochs` reports
        self.runner._run_event("on_experiment_start")

    def start_epoch(self) -> None:
        self._is_evaluating = False
        super().start_epoch()

    def start_evaluation(self) -> None:
        self._is_evaluating = True
        super().start_evaluation()

    def start_loader(self, name: str, loader: Any) -> None:
        self._drop_stop_before_training(name)
        if self._is_evaluating and not isinstance(loader, DeviceLoader):
            loader = self.runner.engine.prepare(loader)  # nothing else moves a batch in 22.x
        super().start_loader(name, loader)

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
                    self._skip_loader()
                return
            yield batch

    def _skip_loader(self) -> None:
        name = self.runner.loader_key
        self.runner._skipped_loaders = [*self.runner._skipped_loaders, name]
        notify(f"`need_early_stop` was set as `{name}` began, so it runs no batch, as in Catalyst")

    def run_batch(self, batch: Any) -> None:
        runner = self.runner
        runner.batch = batch
        runner._run_event("on_batch_start")
        runner.handle_batch(batch=runner.batch)
        runner._run_event("on_batch_end")

    def end(self) -> None:
        self.runner._run_event("on_experiment_end")

    def _describe_state(self) -> StateLayout:
        events = "on_experiment_start", "on_experiment_end"
        return replace(super()._describe_state(), stage_events=events)

    def _describe_seeding(self) -> Seeding:
        seed = self.runner._seed_at(0)
        return Seeding(
            model=seed, data=seed, first_epoch=seed + 1, adds_rank=True, counts_across_stages=False
        )
