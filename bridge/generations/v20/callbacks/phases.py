"""Phases, which 20.x had until 20.04.1: taking turns batch by batch."""

from collections.abc import Sequence

from bridge.callbacks.view import Runner
from bridge.generations.experiments.callbacks.phases import PhaseCycles, PhaseSetting, PhaseWrapping
from bridge.generations.v20.callback import Callback, CallbackWrapper
from bridge.generations.v20.view import View


class PhaseManager(PhaseCycles):
    """Two cycles of phases, for training and for the rest. Both run on across epochs."""

    _run_view = View


class PhaseManagerCallback(PhaseSetting, Callback):
    """Sets `state.phase` before each batch. `valid_mode` is `all` (no phase) or `same`."""

    _manager_class = PhaseManager


class PhaseWrapperCallback(PhaseWrapping, CallbackWrapper):
    """Passes events on in some phases only, and always while there is no phase."""

    def __init__(
        self,
        base_callback: Callback,
        active_phases: Sequence[str] | None = None,
        inactive_phases: Sequence[str] | None = None,
    ) -> None:
        super().__init__(base_callback)
        self._wrap(base_callback, active_phases, inactive_phases)

    def on_stage_start(self, state: Runner) -> None:
        View(state).runner.phase = getattr(state, "phase", None)
        super().on_stage_start(state)


class PhaseBatchWrapperCallback(PhaseWrapperCallback):
    """Holds back batch events only."""

    _holds_back_batches_only = True
