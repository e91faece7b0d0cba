"""Collecting a model's outputs."""

from collections import defaultdict
from typing import Any

import numpy as np

from bridge.base.files import replacing
from bridge.base.ranks import is_main_process
from bridge.base.state import Stateful, keys
from bridge.descriptions.decisions import Observer, Predictions
from bridge.generations.experiments.callback import ExperimentCallback, take_from_state
from bridge.generations.experiments.view import State
from bridge.metrics.pooling import of_all_ranks


class Collecting(Stateful, ExperimentCallback):
    """Keeps the last loader's outputs in `predictions`; may save `{loader}.{key}.npy` files."""

    _state_keys = keys("predictions")

    def __init__(self, out_dir: str | None = None, out_prefix: str | None = None) -> None:
        super().__init__(self._order_named("Internal"))
        self.out_dir, self.out_prefix = out_dir, out_prefix
        self.predictions: dict[str, Any] = defaultdict(list)
        self._keys_from_state = ["out_dir", "out_prefix"]

    def describe(self) -> Observer:
        return Predictions(role="predictions", folder=self.out_prefix)

    def on_stage_start(self, state: State) -> None:
        take_from_state(self, state, self._keys_from_state)
        if self.out_dir is not None:
            self.out_prefix = f"{self.out_dir}/{self.out_prefix or '.'}"

    def on_loader_start(self, state: State) -> None:
        self.predictions = defaultdict(list)

    def on_batch_end(self, state: State) -> None:
        for key, value in state.output.items():
            self.predictions[key].append(value.detach().cpu().numpy())

    def on_loader_end(self, state: State) -> None:
        batches = of_all_ranks(self.predictions)
        self.predictions = {key: np.concatenate(parts) for key, parts in batches.items()}
        if self.out_prefix is not None and is_main_process():
            loader = self._run_view(state).loader_name
            for key, array in self.predictions.items():
                with replacing(f"{self.out_prefix}/{loader}.{key}.npy") as stream:
                    np.save(stream, array)
