"""Logging the norms of the gradients."""

from typing import Any

from bridge.base.state import Stateful, keys
from bridge.callbacks.gradient_norms import StepWatch, gradient_norms
from bridge.descriptions.decisions import Observer
from bridge.generations.v20.callback import Callback, CallbackOrder
from bridge.generations.v20.state import StageFields
from bridge.notices import notify


class GradNormLogger(Stateful, Callback):
    """Adds `_grad_norm/...` to every `accumulation_steps`-th training batch's metrics.

    Where the batch had a step, they are the norms that the step used, so after any clipping.
    """

    _state_keys = keys(at_step="_at_step", accumulation_counter="_accumulation_counter")

    def __init__(self, norm_type: float = 2, accumulation_steps: int = 1) -> None:
        super().__init__(CallbackOrder.optimizer + 1)
        self.grad_norm_prefix = "_grad_norm"
        self.norm_type = norm_type
        self.accumulation_steps = accumulation_steps
        self._accumulation_counter = 0
        self._at_step: dict[str, float] | None = None
        self._watch: StepWatch | None = None

    def describe(self) -> Observer:
        return Observer(role="logging")

    @staticmethod
    def grad_norm(*, model: Any, prefix: str, norm_type: float) -> dict[str, float]:
        return gradient_norms(model, prefix, norm_type)

    def on_batch_start(self, runner: StageFields) -> None:
        self._stop_watching()
        self._at_step = None
        if runner.is_train_loader:
            self._accumulation_counter += 1
            if self._accumulation_counter % self.accumulation_steps == 0:
                optimizer = getattr(runner, "optimizer", None)
                self._watch = StepWatch(optimizer, lambda: self._measure(runner))

    def on_batch_end(self, runner: StageFields) -> None:
        if self._watch is not None:
            self._stop_watching()
            if self._at_step is None:
                self._measure(runner)
            else:
                notify(
                    "GradNormLogger logs the gradients that each step used. Catalyst read them "
                    "later, and so logged zeros after an OptimizerCallback."
                )
            runner.batch_metrics.update(self._at_step or {})

    def on_exception(self, runner: StageFields) -> None:
        self._stop_watching()

    def _measure(self, runner: StageFields) -> None:
        self._at_step = self.grad_norm(
            model=runner.model, prefix=self.grad_norm_prefix, norm_type=self.norm_type
        )

    def _stop_watching(self) -> None:
        if self._watch is not None:
            self._watch.close()
            self._watch = None
