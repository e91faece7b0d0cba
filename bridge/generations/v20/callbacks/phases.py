"""Phases, which 20.x had until 20.04.1: taking turns batch by batch."""

from collections.abc import Sequence
from typing import Any

from bridge.generations.v19.callbacks import phases as v19
from bridge.generations.v20.callback import Callback, CallbackWrapper


class PhaseManager(v19.PhaseManager):
    """Two cycles of phases, for training and for the rest. Both run on across epochs."""

    @staticmethod
    def _is_training(state: Any) -> bool:
        return state.is_train_loader


class PhaseManagerCallback(v19.PhaseManagerCallback, Callback):
    """Sets `state.phase` before each batch. `valid_mode` is `all` (no phase) or `same`."""

    def __init__(
        self, train_phases: Any = None, valid_phases: Any = None, valid_mode: str | None = None
    ) -> None:
        super().__init__(train_phases, valid_phases, valid_mode)
        Callback.__init__(self, self.order)

    def _get_phase_manager(
        self, train_phases: Any = None, valid_phases: Any = None, valid_mode: str | None = None
    ) -> PhaseManager:
        cycles = super()._get_phase_manager(train_phases, valid_phases, valid_mode)
        return PhaseManager(cycles.train_phases, cycles.valid_phases)


class PhaseWrapperCallback(v19.PhaseWrapperCallback, CallbackWrapper):
    """Passes events on in some phases only, and always while there is no phase."""

    def __init__(
        self,
        base_callback: Any,
        active_phases: Sequence[str] | None = None,
        inactive_phases: Sequence[str] | None = None,
    ) -> None:
        super().__init__(base_callback, active_phases, inactive_phases)
        CallbackWrapper.__init__(self, base_callback)

    def on_stage_start(self, state: Any) -> None:
        state.phase = getattr(state, "phase", None)
        super().on_stage_start(state)


class PhaseBatchWrapperCallback(PhaseWrapperCallback, v19.PhaseBatchWrapperCallback):
    """Holds back batch events only."""
