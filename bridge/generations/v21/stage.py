"""One stage of a 21.x runner, for the runtime."""

import contextlib
from collections.abc import Iterator
from typing import Any

from bridge.base.numbers import epochs_until
from bridge.base.state import keys
from bridge.errors import UnsupportedError
from bridge.generations.v21.loaders import are_loader_params
from bridge.generations.v21.loggers import ConsoleLogger
from bridge.generations.v21.release import quirks
from bridge.generations.v22.stage import ExperimentStage


class RunnerStage(ExperimentStage):
    """The stage that `runner.stage_key` names."""

    _state_keys = keys(was_stopped="_was_stopped")
    runner: Any

    is_wrapped = False
    """Under the user's Trainer no `run` is on the stack, so the stage is the whole experiment."""

    def __init__(self, runner: Any) -> None:
        super().__init__(runner)
        self.title = runner.stage_key
        self._was_stopped = False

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

    @property
    def prints_metrics(self) -> bool:
        return any(isinstance(logger, ConsoleLogger) for logger in self.runner.loggers.values())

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
            if not getattr(runner, name).__module__.startswith("bridge."):
                raise UnsupportedError(
                    f"your own Trainer would bypass the runner's `{name}`", fix=fix
                )

    def _drop_stop_before_training(self, name: str) -> None:
        """In 21.x a stop never empties a loader."""

    def batches(self) -> Iterator[Any]:
        runner = self.runner
        for batch in runner.loader:
            runner.batch = batch
            yield batch
            if runner.need_early_stop:
                runner.need_early_stop = False
                return

    def run_batch(self, batch: Any) -> None:
        engine, self.runner.batch = self.runner.engine, batch
        if engine.autocast.__module__.startswith("bridge."):
            return self.runner._run_batch()
        with engine.autocast():
            self.runner._run_batch()

    def end_epoch(self) -> None:
        super().end_epoch()
        self._was_stopped, self.runner.need_early_stop = bool(self.runner.need_early_stop), False

    def end(self) -> None:
        self.runner._run_event("on_stage_end")
        if self.is_wrapped:
            self.runner._run_event("on_experiment_end")

    def fail(self, exception: BaseException) -> None:
        runner = self.runner
        runner.exception = exception
        try:
            if quirks().exception_ends_experiment:
                runner._run_event("on_experiment_end")
            runner._run_event("on_exception")
        finally:
            with contextlib.suppress(Exception):  # the first error is the one to report
                runner.flush_log()
