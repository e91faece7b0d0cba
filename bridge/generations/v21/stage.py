"""One stage of a 21.x runner, for the runtime."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sized
from dataclasses import replace
from typing import Any

from bridge.base.introspection import is_ours
from bridge.base.numbers import epochs_until
from bridge.base.ranks import loop_rank
from bridge.base.state import keys
from bridge.descriptions.components import Seeding
from bridge.descriptions.state import StateLayout
from bridge.errors import UnsupportedError
from bridge.generations.runners.core import BaseRunner
from bridge.generations.runners.stage import BaseRunnerStage
from bridge.generations.v21.loaders import are_loader_params
from bridge.generations.v21.loggers import ConsoleLogger
from bridge.generations.v21.release import quirks
from bridge.generations.v21.state import StagedRunnerState


class StageRunner(BaseRunner, StagedRunnerState, ABC):
    """What the stage needs of a runner."""

    _imposed_stage_len: int | None = None

    @property
    @abstractmethod
    def stages(self) -> Iterable[str]: ...

    def get_stage_len(self, stage: str) -> int:
        return 1

    @abstractmethod
    def _run_batch(self) -> None: ...

    def _seed_at(self, global_epoch: int) -> int:
        rank = max(loop_rank(), quirks().lowest_seed_rank)
        # NumPy takes no negative seed, which `seed=0` would give before the first epoch.
        return (self.seed + rank + global_epoch) % 2**32


class RunnerStage(BaseRunnerStage):
    """The stage that `runner.stage_key` names."""

    _state_keys = keys(was_stopped="_was_stopped")
    _console_logger = ConsoleLogger
    runner: StageRunner

    is_wrapped = False
    """Under the user's Trainer no `run` is on the stack, so the stage is the whole experiment."""

    def __init__(self, runner: StageRunner) -> None:
        super().__init__(runner)
        self.title = runner.stage_key
        self._was_stopped = self._has_own_autocast = False

    @property
    def is_one_of_several(self) -> bool:
        stages = self.runner.stages
        return not isinstance(stages, Sized) or len(stages) > 1

    @property
    def trains(self) -> bool:
        return are_loader_params(getattr(self.runner, "_loaders", None)) or super().trains

    @property
    def num_epochs(self) -> int:
        runner = self.runner
        if self._was_started:
            return runner.stage_epoch_len
        return runner.get_stage_len(stage=runner.stage_key)

    @property
    def epochs_left(self) -> int:
        done = self.runner.stage_epoch_step
        return 0 if self._was_stopped else epochs_until(self.num_epochs, done)

    def start(self, num_epochs: int | None) -> None:
        runner = self.runner
        if self.is_wrapped:
            self._refuse_what_a_trainer_cannot_run()
            if self._was_started:
                host = runner.engine._host
                runner._run_event("on_experiment_start")
                self.attach(host)
        self._was_stopped, self._was_started = False, True
        runner._imposed_stage_len = num_epochs
        runner._run_event("on_stage_start")

    def _refuse_what_a_trainer_cannot_run(self) -> None:
        runner, fix = self.runner, "call `runner.run()`, which starts a Trainer for each stage"
        if len(stages := list(runner.stages)) > 1:
            raise UnsupportedError(
                f"a Trainer runs one stage, and this runner has {stages}", fix=fix
            )
        for name in ("_run_stage", "_run_experiment"):
            if not is_ours(getattr(runner, name)):
                raise UnsupportedError(
                    f"your own Trainer would bypass the runner's `{name}`", fix=fix
                )

    def start_loader(self, name: str, loader: Any) -> None:
        super().start_loader(name, loader)
        # The Trainer applies the precision; only an engine of the user's has a context to add.
        self._has_own_autocast = not is_ours(self.runner.engine.autocast)

    def batches(self) -> Iterator[Any]:
        runner = self.runner
        for batch in runner.loader:
            runner.batch = batch
            yield batch
            if runner.need_early_stop:
                runner.need_early_stop = False
                return

    def run_batch(self, batch: Any) -> None:
        runner = self.runner
        runner.batch = batch
        if not self._has_own_autocast:
            return runner._run_batch()
        with runner.engine.autocast():
            runner._run_batch()

    def end_epoch(self) -> None:
        super().end_epoch()
        self._was_stopped, self.runner.need_early_stop = bool(self.runner.need_early_stop), False

    def end(self) -> None:
        self.runner._run_event("on_stage_end")
        if self.is_wrapped:
            self.runner._run_event("on_experiment_end")

    def _exception_events(self) -> tuple[str, ...]:
        if quirks().exception_ends_experiment:
            return "on_experiment_end", "on_exception"
        return ("on_exception",)

    def _describe_state(self) -> StateLayout:
        hears_end = not quirks().stage_end_drops_callbacks
        event = "on_experiment_end" if hears_end else None
        return replace(super()._describe_state(), run_end_event=event)

    def _describe_seeding(self) -> Seeding:
        runner = self.runner
        earlier_epochs = runner.global_epoch_step - runner.stage_epoch_step
        seed, first_epoch = runner._seed_at(earlier_epochs), runner._seed_at(earlier_epochs + 1)
        return Seeding(
            model=seed, data=seed, first_epoch=first_epoch, adds_rank=True, parts_follow_epochs=True
        )
