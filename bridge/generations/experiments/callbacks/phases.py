"""Phases: taking turns batch by batch, as a GAN's two networks do."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from bridge.base.state import Stateful, keys
from bridge.callbacks.view import Runner, RunView
from bridge.descriptions import description_of
from bridge.descriptions.flow import InPhases, Phases
from bridge.errors import UsageError
from bridge.generations.experiments.callback import ExperimentCallback
from bridge.generations.experiments.view import State


class Phase(Stateful):
    """A name that lasts for `steps` batches."""

    _state_keys = keys("curr_step")

    def __init__(self, name: str | None = None, steps: int | None = None) -> None:
        self.name = name
        self.steps = None if steps is None else int(steps)
        self.curr_step = 0


class PhaseCycles(Stateful):
    """Two cycles of phases, for training and for the rest. Both run on across epochs."""

    _state_keys = keys("train_index valid_index")
    _run_view: ClassVar[type[RunView]]

    def __init__(self, train_phases: Sequence[Phase], valid_phases: Sequence[Phase]) -> None:
        self.train_phases, self.valid_phases = train_phases, valid_phases
        self.train_index = self.valid_index = 0

    def __position(self, state: State) -> tuple[str, Sequence[Phase], int]:
        kind = "train" if self._run_view(state).is_training else "valid"
        return kind, getattr(self, f"{kind}_phases"), getattr(self, f"{kind}_index")

    def get_phase_name(self, state: State) -> str | None:
        _, phases, index = self.__position(state)
        return phases[index].name

    def step(self, state: State, step_size: int = 1) -> None:
        kind, phases, index = self.__position(state)
        phase = phases[index]
        phase.curr_step += step_size
        if phase.steps is not None and phase.curr_step >= phase.steps:
            phase.curr_step = 0
            setattr(self, f"{kind}_index", (index + 1) % len(phases))


def _phases(steps_by_name: Any) -> list[Phase]:
    if isinstance(steps_by_name, Mapping):
        return [Phase(name, steps) for name, steps in steps_by_name.items()]
    return [Phase()] if steps_by_name is None else list(steps_by_name)


class PhaseSetting(ExperimentCallback):
    """Sets `state.phase` before each batch. `valid_mode` is `all` (no phase) or `same`."""

    VALIDATION_MODE_ALL = "all"
    VALIDATION_MODE_SAME = "same"
    allowed_valid_modes = (VALIDATION_MODE_SAME, VALIDATION_MODE_ALL)
    _manager_class: ClassVar[type[PhaseCycles]]

    def __init__(
        self, train_phases: Any = None, valid_phases: Any = None, valid_mode: str | None = None
    ) -> None:
        super().__init__(self._order_named("Internal"))
        self.phase_manager = self._get_phase_manager(train_phases, valid_phases, valid_mode)

    def _get_phase_manager(
        self, train_phases: Any = None, valid_phases: Any = None, valid_mode: str | None = None
    ) -> PhaseCycles:
        if valid_mode not in (self.allowed_valid_modes if valid_phases is None else (None,)):
            raise UsageError("give either `valid_phases`, or a `valid_mode` of all or same")
        if valid_mode == self.VALIDATION_MODE_SAME:
            valid_phases = train_phases
        return self._manager_class(_phases(train_phases), _phases(valid_phases))

    def describe(self) -> Phases:
        manager = self.phase_manager
        return Phases(
            training=tuple((phase.name, phase.steps) for phase in manager.train_phases),
            validation=tuple((phase.name, phase.steps) for phase in manager.valid_phases),
        )

    def on_batch_start(self, state: State) -> None:
        state.phase = self.phase_manager.get_phase_name(state)

    def on_batch_end(self, state: State) -> None:
        self.phase_manager.step(state)


class PhaseWrapping(ExperimentCallback):
    """Passes events on in some phases only, and always while there is no phase."""

    LEVEL_STAGE, LEVEL_EPOCH, LEVEL_LOADER, LEVEL_BATCH = "stage", "epoch", "loader", "batch"
    TIME_START, TIME_END = "start", "end"
    _holds_back_batches_only = False

    def _wrap(
        self, callback: Any, active: Sequence[str] | None, inactive: Sequence[str] | None
    ) -> None:
        if bool(active) == bool(inactive):
            raise UsageError("give either `active_phases` or `inactive_phases`")
        self.callback: Any = callback
        self.active_phases, self.inactive_phases = active or [], inactive or []

    def describe(self) -> InPhases:
        return InPhases(
            callback=self.callback,
            inner=description_of(self.callback),
            phases=tuple(self.active_phases or self.inactive_phases),
            is_negated=not self.active_phases,
            batches_only=self._holds_back_batches_only,
        )

    def _is_active_on_phase(self, phase: str | None) -> bool:
        if phase is None:
            return True
        if self.active_phases:
            return phase in self.active_phases
        return phase not in self.inactive_phases

    def is_active_on_phase(self, phase: str | None, level: str, time: str) -> bool:
        always_passes = self._holds_back_batches_only and level != self.LEVEL_BATCH
        return always_passes or self._is_active_on_phase(phase=phase)

    def __relay(self, state: Runner, level: str, time: str) -> None:
        if self.is_active_on_phase(phase=getattr(state, "phase", None), level=level, time=time):
            getattr(self.callback, f"on_{level}_{time}")(state)

    def on_stage_start(self, state: Runner) -> None:
        self.__relay(state, "stage", "start")

    def on_epoch_start(self, state: Runner) -> None:
        self.__relay(state, "epoch", "start")

    def on_loader_start(self, state: Runner) -> None:
        self.__relay(state, "loader", "start")

    def on_batch_start(self, state: Runner) -> None:
        self.__relay(state, "batch", "start")

    def on_batch_end(self, state: Runner) -> None:
        self.__relay(state, "batch", "end")

    def on_loader_end(self, state: Runner) -> None:
        self.__relay(state, "loader", "end")

    def on_epoch_end(self, state: Runner) -> None:
        self.__relay(state, "epoch", "end")

    def on_stage_end(self, state: Runner) -> None:
        self.__relay(state, "stage", "end")

    def on_exception(self, state: Runner) -> None:
        self.callback.on_exception(state)
