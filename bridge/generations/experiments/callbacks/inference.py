"""Collecting a model's outputs."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from bridge.base.files import replacing
from bridge.base.ranks import is_main_process
from bridge.base.state import Stateful, keys
from bridge.descriptions.decisions import Observer, Predictions
from bridge.errors import UsageError
from bridge.generations.experiments.callback import ExperimentCallback, take_from_state
from bridge.generations.experiments.view import State
from bridge.metrics.lookup import pick
from bridge.metrics.pooling import of_all_ranks

_NAME_EACH = "name each part: `output_key` is a list for a list or a tuple, and None for a dict"


def _as_arrays(output: Any, key: str) -> Any:
    """A list of tensors may hold several outputs or the rows of one, so it is refused."""
    if isinstance(output, torch.Tensor):
        readable = output.float() if output.dtype is torch.bfloat16 else output
        return np.atleast_1d(readable.detach().cpu().numpy())
    if isinstance(output, Mapping):
        return {name: _as_arrays(part, key) for name, part in output.items()}
    if isinstance(output, np.ndarray) or (
        isinstance(output, list | tuple) and all(map(np.isscalar, output))
    ):
        return np.array(output, ndmin=1)
    if isinstance(output, tuple):
        return tuple(_as_arrays(part, key) for part in output)
    problem = f"the output `{key}` holds a {type(output).__name__}, which makes no array"
    raise UsageError(problem, fix=_NAME_EACH)


def _joined(batches: list[Any]) -> Any:
    if isinstance(batches[0], dict):
        return {name: _joined([batch[name] for batch in batches]) for name in batches[0]}
    if isinstance(batches[0], tuple):
        return tuple(_joined(list(parts)) for parts in zip(*batches, strict=True))
    return np.concatenate(batches)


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
        if not hasattr(state.output, "items"):
            problem = f"the runner's output is a {type(state.output).__name__}, which has no names"
            raise UsageError(problem, fix="set `output_key`, or return a dict")
        for key, value in state.output.items():
            self.predictions[key].append(_as_arrays(value, key))

    def on_loader_end(self, state: State) -> None:
        batches = of_all_ranks(self.predictions)
        self.predictions = {key: _joined(parts) for key, parts in batches.items()}
        if self.out_prefix is not None and is_main_process():
            loader = self._run_view(state).loader_name
            for key, array in self.predictions.items():
                if not isinstance(array, np.ndarray):
                    problem = f"the output `{key}` has several parts, and a file takes one array"
                    raise UsageError(problem, fix=_NAME_EACH)
                with replacing(f"{self.out_prefix}/{loader}.{key}.npy") as stream:
                    np.save(stream, array)


def outputs_of(collector: Collecting, output_key: Any) -> Any:
    """One key's array, or a dict of all arrays. Those of a loader without batches have no rows."""
    names = output_key if isinstance(output_key, list | tuple) else [output_key]
    arrays = collector.predictions or {
        name: np.empty(0, np.float32) for name in names if isinstance(name, str)
    }
    return pick(arrays, output_key, collector) if isinstance(output_key, str) else arrays
