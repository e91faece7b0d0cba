"""A stage's time under one Trainer: what is hooked into its components, and taken out again."""

import contextlib
from collections.abc import Mapping
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import nn

from bridge.errors import UnsupportedError
from bridge.notices import notify
from bridge.runtime import precision
from bridge.runtime.batchnorm import BatchNormFitter
from bridge.runtime.compiling import Compiler
from bridge.runtime.events import NativeCallback
from bridge.runtime.fsdp.strategy import ShardStrategy
from bridge.runtime.host import DETACHED, TrainerHost
from bridge.runtime.loss_watch import LossWatch
from bridge.runtime.options import compiles_models
from bridge.runtime.overhead import counts_batches, has_listener, is_unobserved
from bridge.runtime.overrides import warn_of_idle_overrides
from bridge.runtime.replicas import Alone, Replicas
from bridge.runtime.stage import Stage
from bridge.runtime.stepping import StepRoute, optimizers_in
from bridge.runtime.unused import UnusedParameters
from bridge.utils import ranks, unread

_ENDS_OF_A_BATCH = ("on_train_batch_end", "on_validation_batch_end")


def as_one_module(model: Any) -> nn.Module | None:
    if not isinstance(model, Mapping):
        return model if isinstance(model, nn.Module) else None
    models = nn.ModuleDict()
    for key, member in model.items():
        name = str(key).replace(".", "_")
        while not name or hasattr(models, name):
            name += "_"
        if isinstance(member, nn.Module):
            models[name] = member
    return models


class Session:
    def __init__(self, module: LightningModule, stage: Stage, splits_batches: bool) -> None:
        self._module: Any = module
        self._stage, self._trainer = stage, module.trainer
        self._device = self._trainer.strategy.root_device
        self._routes: list[StepRoute] = []
        self.has_audience = True
        """Whether a callback may look at what a step returns."""
        self.counts_batches = True
        """Whether each batch must be a step of Lightning's."""
        self.host = TrainerHost(module)
        self.precision = self.host.precision
        self.losses = LossWatch(stage.title, lambda: self._trainer.current_epoch + 1)
        self.compiler = self._new_compiler() if compiles_models() else None
        self._batchnorm = BatchNormFitter(self._device, stage.scaling.sync_batchnorm)
        self._unused = UnusedParameters(self._trainer, stage)
        asked = stage.scaling.distributed or splits_batches
        self._expects_wrapper = asked and self._trainer.world_size > 1
        self._aliased: nn.Module | None = None
        self.replicas = self._join_ranks(splits_batches)
        devices = self._trainer.world_size
        if devices == 1 and self._device.type == "cuda":  # an interactive session stands in for all
            devices = torch.cuda.device_count()
        ranks.share.split_among = devices if splits_batches else 1
        self._outer_precision = precision.make_running(self.precision)
        stage.attach(self.host)

    def _new_compiler(self) -> Compiler:
        if isinstance(self._trainer.strategy, ShardStrategy):
            raise UnsupportedError("--compile does not go with fsdp", fix="leave one of them out")
        return Compiler(self.precision)

    def _join_ranks(self, splits_batches: bool) -> Alone:
        if isinstance(strategy := self._trainer.strategy, ShardStrategy):
            from bridge.runtime.fsdp.shards import Shards  # DTensor is slow to import

            return Shards(strategy, self._stage, splits_batches)
        if engine := self._stage.scaling.sharded_engine:
            notify(
                f"{engine} becomes DDP: each rank holds the whole model and optimizer; "
                "--trainer.strategy fsdp shards them"
            )
        if self._trainer.world_size == 1:
            return Alone()
        return Replicas(self._device, self._stage.trains, splits_batches)

    def introduce(self) -> None:
        """Show the Trainer what the stage has built."""
        self._module.model = as_one_module(self._stage.model)
        if self._expects_wrapper and isinstance(model := self._stage.model, nn.Module):
            self._alias_module(model)
        self._batchnorm.follow(as_one_module(self._stage.model))
        self.host.reporter.log_hparams(self._stage.hparams)
        loggers = getattr(self._stage.runner, "loggers", None)
        listed = loggers.values() if isinstance(loggers, Mapping) else ()
        warn_of_idle_overrides([self._stage.runner, *self._stage.callbacks.values(), *listed])
        callbacks, module = vars(self._trainer)["callbacks"], self._module
        for listener in self._stage.callbacks.values():
            if isinstance(listener, NativeCallback) and listener.native not in callbacks:
                callbacks.append(listener.native)
                vars(listener.native).update(log=module.log, log_dict=module.log_dict)
                listener.native.setup(self._trainer, module, self._trainer.state.fn or "fit")

    def _alias_module(self, model: nn.Module) -> None:
        """Code written for a DDP wrapper reaches the model as `model.module`."""
        if not hasattr(model, "module"):
            vars(model)["module"] = self._aliased = model

    def follow_components(self) -> None:
        """Done as each loader starts, since callbacks may replace the model or an optimizer."""
        model = self._module.model = as_one_module(self._stage.model)
        optimizers = optimizers_in(self._stage.optimizer)
        if self._trainer.state.fn == "fit":
            self._route_steps(optimizers)
        trained = (
            it for each in optimizers for group in each.param_groups for it in group["params"]
        )
        parameters = list(dict.fromkeys([*(() if model is None else model.parameters()), *trained]))
        self._batchnorm.follow(model)
        if not isinstance(self._trainer.strategy, ShardStrategy):  # its hooks would not be called
            self._unused.follow(model, self.host.is_check_run)
        self.precision.follow(model, parameters)
        self.replicas.follow(model, parameters)
        if self.compiler is not None:
            self.compiler.follow(self._stage.model)
        self.host.is_unobserved = is_unobserved(self._module)
        self.has_audience = has_listener(self._trainer, *_ENDS_OF_A_BATCH)
        self.counts_batches = self._unused.is_watching or counts_batches(self._module)

    def _route_steps(self, optimizers: list[Any]) -> None:
        if list(map(id, optimizers)) != [id(route.optimizer) for route in self._routes]:
            self._close_routes()
            self._trainer.optimizers = optimizers
            wrappers: Any = self._module.optimizers()
            listed = wrappers if isinstance(wrappers, list) else [wrappers]
            self._routes = [StepRoute(wrapper, self.host) for wrapper in listed]

    def _close_routes(self) -> None:
        while self._routes:
            self._routes.pop().close()

    def restore_device(self) -> None:
        """Lightning ends by moving everything to the CPU; Catalyst left it where it trained."""
        if self._device.type != "cpu" and not self.replicas.is_sharded:
            self._module.to(self._device)
            for optimizer in self._trainer.optimizers:
                optimizer.load_state_dict(optimizer.state_dict())  # follows the parameters' device

    def close(self) -> None:
        with contextlib.suppress(Exception):  # work is left only after an error, which comes first
            unread.settle()
        self._close_routes()
        if self._aliased is not None:
            vars(self._aliased).pop("module", None)
        self._unused.close()
        self.replicas.close()
        precision.make_running(self._outer_precision)
        self._stage.attach(DETACHED)
