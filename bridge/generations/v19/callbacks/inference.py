"""Collecting a model's outputs."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np

from bridge.base.files import replacing
from bridge.base.ranks import is_main_process
from bridge.base.state import Stateful, keys
from bridge.generations.v19.callback import Callback, CallbackOrder, take_from_state
from bridge.metrics.pooling import of_all_ranks

if TYPE_CHECKING:
    from bridge.generations.v19.state import RunnerState


class InferCallback(Stateful, Callback):
    """Keeps the last loader's outputs in `predictions`; may save `{loader}.{key}.npy` files."""

    _state_keys = keys("predictions")

    def __init__(self, out_dir: str | None = None, out_prefix: str | None = None) -> None:
        super().__init__(CallbackOrder.Internal)
        self.out_dir, self.out_prefix = out_dir, out_prefix
        self.predictions: dict[str, Any] = defaultdict(list)
        self._keys_from_state = ["out_dir", "out_prefix"]

    def on_stage_start(self, state: RunnerState) -> None:
        take_from_state(self, state, self._keys_from_state)
        if self.out_dir is not None:
            self.out_prefix = f"{self.out_dir}/{self.out_prefix or '.'}"

    def on_loader_start(self, state: RunnerState) -> None:
        self.predictions = defaultdict(list)

    def on_batch_end(self, state: RunnerState) -> None:
        for key, value in state.output.items():
            self.predictions[key].append(value.detach().cpu().numpy())

    def on_loader_end(self, state: RunnerState) -> None:
        batches = of_all_ranks(self.predictions)
        self.predictions = {key: np.concatenate(parts) for key, parts in batches.items()}
        saves = self.out_prefix is not None and is_main_process()
        for key, array in self.predictions.items() if saves else ():
            with replacing(f"{self.out_prefix}/{state.loader_name}.{key}.npy") as stream:
                np.save(stream, array)
