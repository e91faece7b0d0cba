"""What the stages of 19.x and 20.x share, as the runtime sees them."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sized
from typing import Any, Protocol

import torch

from bridge.base.state import Stateful, keys
from bridge.descriptions.components import ForwardPass, MainMetric, Seeding, StagePlan
from bridge.descriptions.state import StateLayout
from bridge.errors import UsageError
from bridge.generations.common.optimizers import setups_of
from bridge.generations.common.supervised import describe_forward
from bridge.generations.experiments.idle import IdleOptimizerGuard
from bridge.runtime.host import Host
from bridge.runtime.stage import Stage, is_training_loader
from bridge.utils.devices import get_device


class ExperimentRunner(Protocol):
    """What a stage needs of its runner, in either generation."""

    experiment: Any
    state: Any
    model: Any
    device: Any
    _host: Host

    def _handle_exception(self, exception: BaseException) -> None: ...


def refuse_training_loaders(stage: str, loaders: Iterable[str]) -> None:
    """For a stage that infers."""
    if any(map(is_training_loader, loaders)):
        fix = "rename the stage, or the loaders that start with `train`"
        raise UsageError(f"the stage `{stage}` infers, and cannot train", fix=fix)


class BaseExperimentStage(Stateful, Stage):
    """The stage of the runner's experiment that `title` names."""

    _state_keys = keys(guard="_guard")
    runner: ExperimentRunner

    def __init__(self, runner: ExperimentRunner, name: str) -> None:
        self.runner = runner
        self.title = name
        self._loader: Any = None
        self._guard: IdleOptimizerGuard | None = None

    @property
    def is_one_of_several(self) -> bool:
        stages = self.runner.experiment.stages
        return not isinstance(stages, Sized) or len(stages) > 1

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
    def logdir(self) -> Any:
        return getattr(self.runner.experiment, "logdir", None)

    @property
    def state(self) -> Any:
        return self.runner.state

    @property
    def hparams(self) -> Mapping[str, Any]:
        return getattr(self.runner.experiment, "_config", None) or {}

    @property
    def model(self) -> Any:
        return self.runner.model

    @property
    def optimizer(self) -> Any:
        return self.runner.state.optimizer

    @property
    def scheduler(self) -> Any:
        return self.runner.state.scheduler

    def attach(self, host: Host) -> None:
        self.runner._host = host
        if self.runner.state is not None:
            self.runner.state._host = host

    def _use_host_device(self) -> None:
        runner = self.runner
        if runner.device is None or self.preferred_device != runner._host.device:
            runner.device = runner._host.device

    def _check_optimizer_was_stepped(self) -> None:
        guard, self._guard = self._guard, None
        if guard is not None:
            guard.check(self.title, self.loaders)

    def fail(self, exception: BaseException) -> None:
        self.runner._handle_exception(exception)

    def describe(self) -> StagePlan:
        """Ask it between `start` and the end of the last epoch."""
        state = self.runner.state
        main_metric = MainMetric(
            loader=state.valid_loader, metric=state.main_metric, minimize=state.minimize_metric
        )
        return StagePlan(
            name=self.title,
            num_epochs=state.num_epochs,
            loaders={name: is_training_loader(name) for name in self.loaders},
            seeding=self._describe_seeding(),
            forward=self._describe_forward(),
            main_metric=main_metric if self.trains else None,
            optimizers=setups_of(self.optimizer),
            state=self._describe_state(),
            inherits=getattr(self.runner.experiment, "_inherits", lambda _: None)(self.title),
        )

    @abstractmethod
    def _describe_seeding(self) -> Seeding: ...

    @abstractmethod
    def _describe_state(self) -> StateLayout: ...

    def _settings_among(self, given: Iterable[str]) -> dict[str, Any]:
        usual = "stage logdir main_metric minimize_metric valid_loader verbose checkpoint_data"
        state = self.runner.state
        names = (name for name in (*usual.split(), *given) if hasattr(state, name))
        return {name: getattr(state, name) for name in names if name != "num_epochs"}

    def _describe_forward(self) -> ForwardPass | None:
        return describe_forward(self.runner)
