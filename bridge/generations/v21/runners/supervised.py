"""Runners that feed the model themselves, and add the callbacks that train it."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from bridge.errors import UsageError
from bridge.generations.common.batches import is_bare
from bridge.generations.runners.supervised import MergesOutputs, SupervisedBatches
from bridge.generations.v21.callbacks.optimizer import OptimizerCallback
from bridge.generations.v21.callbacks.scheduler import SchedulerCallback
from bridge.generations.v21.core import IRunner
from bridge.generations.v21.metrics.criterion import CriterionCallback
from bridge.generations.v21.misc import undriven
from bridge.generations.v21.runners.runner import Runner
from bridge.metrics.lookup import pick


class ISupervisedRunner(SupervisedBatches, IRunner):
    """Features in, logits out."""

    def __init__(
        self,
        input_key: Any = "features",
        output_key: Any = "logits",
        target_key: str = "targets",
        loss_key: str = "loss",
    ) -> None:
        IRunner.__init__(self)
        self._set_batch_keys(input_key, output_key, target_key, loss_key)


class ISelfSupervisedRunner(MergesOutputs, IRunner):
    """Runs each encoder on two augmented views and the original; it gives embedding, projection."""

    def __init__(
        self,
        input_key: str = "features",
        target_key: str = "target",
        loss_key: str = "loss",
        augemention_prefix: str = "augment",
        projection_prefix: str = "projection",
        embedding_prefix: str = "embedding",
    ) -> None:
        IRunner.__init__(self)
        self._input_key, self._target_key, self._loss_key = input_key, target_key, loss_key
        self._augemention_prefix = augemention_prefix
        self._projection_prefix, self._embedding_prefix = projection_prefix, embedding_prefix

    def __views(self) -> dict[str, str]:
        augmented = {side: f"{self._augemention_prefix}_{side}" for side in ("left", "right")}
        return {**augmented, "origin": self._input_key}

    def _process_batch(self, batch: Any) -> Any:
        if not isinstance(batch, tuple | list):
            return batch
        if len(batch) not in (1, 2, 3, 4):
            fix = "give the sample, perhaps two augmented views of it, and perhaps a target"
            raise UsageError(f"a batch of {len(batch)} values does not fit", fix=fix)
        left, right, origin = self.__views().values()
        inputs = (origin, left, right) if len(batch) > 2 else (origin,)
        return dict(zip((*inputs, self._target_key), batch, strict=False))

    def _process_input(self, batch: Mapping[str, Any], **kwargs: Any) -> dict[str, Any]:
        self.is_kv_model = isinstance(self.model, Mapping | nn.ModuleDict)
        result = {self._input_key: batch} if is_bare(batch) else dict(batch)
        given, views = dict(result), self.__views()
        if views["left"] not in given and views["right"] not in given:
            views = {"origin": views["origin"]}
        for name, encoder in self.model.items() if self.is_kv_model else [("", self.model)]:
            start = f"{name}_" if name else ""
            outputs = {
                view: encoder(pick(given, key, self), **kwargs) for view, key in views.items()
            }
            for kind, index in (self._projection_prefix, 1), (self._embedding_prefix, 0):
                result |= {f"{start}{kind}_{view}": pair[index] for view, pair in outputs.items()}
        return result

    def forward(self, batch: Mapping[str, Any], **kwargs: Any) -> dict[str, Any]:
        return self._process_input(batch, **kwargs)


def _predict(runner: MergesOutputs, batch: Any, options: Mapping[str, Any]) -> Any:
    batch = runner._process_batch(batch)
    placed = batch if runner.engine is None else runner.engine.sync_device(batch)
    return runner.forward(placed, **options)


def _with_training(
    callbacks: Any, runner: "SupervisedRunner | SelfSupervisedRunner", outputs: Any, targets: Any
) -> Any:
    """Add a callback for each single criterion, optimizer and scheduler that has none."""
    given = {name: getattr(runner, f"_{name}") for name in ("criterion", "optimizer", "scheduler")}
    lacking, loss = undriven(callbacks, **given), runner._loss_key
    if "criterion" in lacking:
        callbacks["_criterion"] = CriterionCallback(outputs, targets, loss)
    if "optimizer" in lacking:
        callbacks["_optimizer"] = OptimizerCallback(loss)
    if "scheduler" in lacking:
        callbacks["_scheduler"] = SchedulerCallback(
            None, None, runner._valid_loader, runner._valid_metric
        )
    return callbacks


class SupervisedRunner(ISupervisedRunner, Runner):
    """Trains on the criterion of the model's outputs and the targets."""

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
        Runner.__init__(self, model, engine)

    @torch.no_grad()
    def predict_batch(self, batch: Any, **kwargs: Any) -> Any:
        return _predict(self, batch, kwargs)

    def get_callbacks(self, stage: str) -> Any:
        return _with_training(
            super().get_callbacks(stage), self, self._output_key, self._target_key
        )


class SelfSupervisedRunner(ISelfSupervisedRunner, Runner):
    """Trains on the criterion of the left and the right view."""

    def __init__(
        self,
        model: Any = None,
        engine: Any = None,
        input_key: str = "features",
        target_key: str = "target",
        loss_key: str = "loss",
        augemention_prefix: str = "augment",
        projection_prefix: str = "projection",
        embedding_prefix: str = "embedding",
        loss_mode_prefix: str = "projection",
    ) -> None:
        prefixes = augemention_prefix, projection_prefix, embedding_prefix
        ISelfSupervisedRunner.__init__(self, input_key, target_key, loss_key, *prefixes)
        Runner.__init__(self, model, engine)
        self.loss_mode_prefix = loss_mode_prefix

    @torch.no_grad()
    def predict_batch(self, batch: Any, **kwargs: Any) -> Any:
        return _predict(self, batch, kwargs)

    def get_callbacks(self, stage: str) -> Any:
        left, right = (f"{self.loss_mode_prefix}_{side}" for side in ("left", "right"))
        return _with_training(super().get_callbacks(stage), self, left, right)
