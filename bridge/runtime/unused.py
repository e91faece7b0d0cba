"""Names the parameters that training does not reach: in a check run, and when DDP fails over them.

Gradients are watched, not one loss's graph, since a batch may have several losses and a runner may
call `backward` itself.
"""

from typing import Any

import torch
from lightning.pytorch import Trainer
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from bridge.model_utils.reach import listing, outside_graph, shape_of
from bridge.notices import notify
from bridge.runtime import internals
from bridge.runtime.fast_path import RuntimeCallback
from bridge.runtime.stage import Stage
from bridge.settings import run_settings

_DDP_FAILURE = "Expected to have finished reduction in the prior iteration"


class UnusedParameters(RuntimeCallback):
    """Joins the Trainer's callbacks only while there is something to watch."""

    def __init__(self, trainer: Trainer, stage: Stage) -> None:
        self._trainer, self._stage = trainer, stage
        self._model = nn.Module()
        self._wrappers: list[nn.Module] = []
        self._hooks: list[Any] = []
        self._last_reached: dict[torch.Tensor, int] = {}
        self._batch = 1
        self._owes_report = self._has_reported = False

    def follow(self, model: nn.Module | None, is_check_run: bool) -> None:
        """Called as each loader starts. DDP fails a batch late, so what was seen is kept."""
        self.close()
        if model is None:
            return
        self._model = model
        self._wrappers = [
            module for module in model.modules() if isinstance(module, DistributedDataParallel)
        ]
        checks = is_check_run or run_settings.reports_unused_parameters
        self._owes_report = checks and self._stage.needs_gradients and not self._has_reported
        if self._owes_report or self._wrappers:
            self._watch()

    @property
    def is_watching(self) -> bool:
        return self._owes_report or bool(self._wrappers)

    def _watch(self) -> None:
        for parameter in self._model.parameters():
            if parameter.requires_grad and not nn.parameter.is_lazy(parameter):
                self._last_reached.setdefault(parameter, 0)
                self._hooks.append(parameter.register_post_accumulate_grad_hook(self._on_gradient))
        # First, so that the runner's own exception handlers see the names.
        internals.set_callbacks(self._trainer, [self, *internals.callbacks_of(self._trainer)])

    def close(self) -> None:
        while self._hooks:
            self._hooks.pop().remove()
        internals.drop_callback(self._trainer, self)

    def _on_gradient(self, parameter: torch.Tensor) -> None:
        self._last_reached[parameter] = self._batch

    def _missed_by(self, batch: int, part: nn.Module) -> dict[str, torch.Size]:
        members = set(part.parameters())
        return {
            name: shape_of(parameter)
            for name, parameter in self._model.named_parameters()
            if parameter in members and self._last_reached.get(parameter, batch) < batch
        }

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        if self._owes_report:
            self._owes_report, self._has_reported = False, True
            if missed := self._missed_by_this_batch():
                notify(f"the loss of the first training batch does not reach {listing(missed)}")
        self._batch += 1

    def _missed_by_this_batch(self) -> dict[str, torch.Size]:
        loss, had_backward = self._stage.loss, self._batch in self._last_reached.values()
        if not had_backward and isinstance(loss, torch.Tensor) and loss.requires_grad:
            return outside_graph(loss, self._model)
        return self._missed_by(self._batch, self._model)

    def on_exception(self, trainer: Trainer, pl_module: Any, exception: BaseException) -> None:
        """torch gives indices only, and Lightning advises a strategy, which would not help."""
        if not (self._wrappers and _DDP_FAILURE in str(exception)):
            return
        missed: dict[str, torch.Size] = {}
        for wrapper in self._wrappers:
            batches = (self._last_reached.get(parameter, 0) for parameter in wrapper.parameters())
            missed |= self._missed_by(max(batches), wrapper)
        frozen = {
            n: parameter.shape
            for n, parameter in self._model.named_parameters()
            if not parameter.requires_grad
        }
        if missed or frozen:
            culprits = listing(missed) or f"those frozen since it was made, among {listing(frozen)}"
            exception.args = (
                f"DistributedDataParallel failed over unused parameters: on rank "
                f"{trainer.global_rank} the loss did not reach {culprits}\n  fix: give the runner "
                "the model without the wrapper, or wrap it with find_unused_parameters=True",
            )
