"""How the supervised runners of 21.x and 22.x handle a batch."""

from typing import Any

from bridge.generations.common.batches import is_bare, name_members
from bridge.generations.common.supervised import KeyedForward
from bridge.generations.runners.core import BaseRunner
from bridge.generations.runners.state import RunnerState


class MergesOutputs(BaseRunner):
    """Mixin: names a batch's values, then merges the model's outputs into it."""

    forward: Any
    _process_batch: Any
    _input_key: Any
    _loss_key: str

    def on_batch_start(self, runner: RunnerState) -> None:
        self.batch = self._process_batch(self.batch)
        super().on_batch_start(runner)

    def handle_batch(self, batch: Any) -> None:
        if type(batch) is not dict and is_bare(batch):
            self.batch_size = len(batch)
            self.batch = {self._input_key: batch, **self.forward(batch)}
        else:
            self.batch = {**batch, **self.forward(batch)}


class SupervisedBatches(KeyedForward, MergesOutputs):
    """Mixin: features in, logits out."""

    def _set_batch_keys(
        self, input_key: Any, output_key: Any, target_key: str, loss_key: str
    ) -> None:
        self._input_key, self._output_key = input_key, output_key
        self._target_key, self._loss_key = target_key, loss_key
        self._choose_processing()

    def _model_keys(self) -> tuple[Any, Any]:
        return self._input_key, self._output_key

    def _target_name(self) -> str:
        return self._target_key

    def _process_batch(self, batch: Any) -> Any:
        return name_members(batch, self._input_key, self._target_key, self.model)
