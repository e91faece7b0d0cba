"""`train(load_best_on_end=True)` where no default checkpoint callback is there to do it."""

from bridge.generations.runners.callbacks.best import KeepingBest
from bridge.generations.v22.callback import Callback, CallbackOrder
from bridge.generations.v22.state import ExperimentRunnerState


class BestWeightsKeeper(KeepingBest, Callback):
    """Ends a run on its best epoch's weights, which it holds in memory."""

    _default_order = CallbackOrder.Checkpoint

    def on_experiment_end(self, runner: ExperimentRunnerState) -> None:
        self._load_best(runner)
