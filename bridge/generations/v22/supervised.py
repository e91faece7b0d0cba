"""`SupervisedRunner`: features in, logits out, and the callbacks that train on them."""

from typing import Any

import torch
from torch import nn
from torch.optim.lr_scheduler import LRScheduler

from bridge.generations.runners.supervised import SupervisedBatches
from bridge.generations.v22 import callback as kinds
from bridge.generations.v22.callbacks.optimizer import BackwardCallback, OptimizerCallback
from bridge.generations.v22.callbacks.scheduler import SchedulerCallback
from bridge.generations.v22.metrics.criterion import CriterionCallback
from bridge.generations.v22.misc import has_callback, sort_callbacks_by_order
from bridge.generations.v22.runner import Runner


class ISupervisedRunner(SupervisedBatches, Runner):
    """Handles a batch by merging the model's outputs into it."""

    def __init__(
        self,
        input_key: Any = "features",
        output_key: Any = "logits",
        target_key: str = "targets",
        loss_key: str = "loss",
    ) -> None:
        Runner.__init__(self)
        self._set_batch_keys(input_key, output_key, target_key, loss_key)


class SupervisedRunner(ISupervisedRunner):
    """Adds a callback for each single criterion, optimizer and scheduler that has none."""

    def __init__(
        self,
        model: Any = None,
        engine: Any = None,
        input_key: Any = "features",
        output_key: Any = "logits",
        target_key: str = "targets",
        loss_key: str = "loss",
    ) -> None:
        ISupervisedRunner.__init__(self, input_key, output_key, target_key, loss_key)
        self.model, self.engine = model, engine

    @torch.no_grad()
    def predict_batch(self, batch: Any, **kwargs: Any) -> Any:
        return self.forward(self._process_batch(batch), **kwargs)

    def get_callbacks(self) -> Any:
        callbacks = sort_callbacks_by_order(super().get_callbacks())

        def lacks(kind: type, component: Any, single: type) -> bool:
            return isinstance(component, single) and not has_callback(callbacks, kind)

        if lacks(kinds.ICriterionCallback, self._criterion, nn.Module):
            keys = self._output_key, self._target_key, self._loss_key
            callbacks["_criterion"] = CriterionCallback(*keys)
        if lacks(kinds.IBackwardCallback, self._optimizer, torch.optim.Optimizer):
            callbacks["_backward"] = BackwardCallback(self._loss_key)
        if lacks(kinds.IOptimizerCallback, self._optimizer, torch.optim.Optimizer):
            callbacks["_optimizer"] = OptimizerCallback(self._loss_key)
        if lacks(kinds.ISchedulerCallback, self._scheduler, LRScheduler):
            watched = {"loader_key": self._valid_loader, "metric_key": self._valid_metric}
            callbacks["_scheduler"] = SchedulerCallback(**watched)
        return callbacks
