"""A stage's time under one Trainer: what is hooked into its components, and taken out again."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from lightning.pytorch import Callback, LightningModule
from lightning.pytorch.utilities import rank_zero_only
from torch import nn

from bridge.base import ranks
from bridge.base.overrides import refuse_idle_overrides
from bridge.errors import UnsupportedError
from bridge.notices import notify
from bridge.runtime import fast_path, internals
from bridge.runtime.batchnorm import BatchNormFitter
from bridge.runtime.compiling import Compiler
from bridge.runtime.components import as_one_module, members_of, optimizers_in
from bridge.runtime.data_parallel import DataParallelStrategy
from bridge.runtime.distributed.replicas import Alone, Replicas
from bridge.runtime.events import NativeCallback
from bridge.runtime.fsdp.strategy import ShardStrategy
from bridge.runtime.host import DETACHED
from bridge.runtime.loop.loss_watch import LossWatch
from bridge.runtime.loop.optimization import RunnerOptimization
from bridge.runtime.loop.progress_bar import StageProgressBar
from bridge.runtime.loop.publishing import MetricPublisher
from bridge.runtime.scaling import BatchMode
from bridge.runtime.stage import Stage
from bridge.runtime.step_limits import StepLimits
from bridge.runtime.trainer_host import TrainerHost
from bridge.runtime.unused import UnusedParameters
from bridge.settings import run_settings
from bridge.utils.optimizers import stepped_by


class Session:
    """Made in the module's `setup`, and closed in its `teardown`."""

    def __init__(self, module: LightningModule, stage: Stage, mode: BatchMode) -> None:
        self._module: Any = module
        self._stage, self._trainer = stage, module.trainer
        self._device = self._trainer.strategy.root_device
        self.returns_outputs = True
        """Whether a callback may look at what a step returns."""
        self.batches_per_step = 1
        """How many batches one of Lightning's steps may run."""
        self.limits = StepLimits(self._trainer)
        self.host = TrainerHost(module, stage.scaling, self.limits)
        self.precision = self.host.precision
        self.optimization = RunnerOptimization(module, self.host)
        self.metrics = MetricPublisher(module, stage, self.host.reporter)
        self.is_fitting = self._trainer.state.fn == "fit"
        self.prepare_batch: Callable[[Any], Any] | None = None
        """A datamodule's hooks."""
        bar = self._trainer.progress_bar_callback
        self.progress_bar = bar if isinstance(bar, StageProgressBar) else None
        self.until_close = contextlib.ExitStack()
        self.losses = LossWatch(stage.title, lambda: self._trainer.current_epoch + 1)
        self.compiler = self._new_compiler() if run_settings.compiles else None
        self._batchnorm = BatchNormFitter(self._device, stage.scaling.sync_batchnorm)
        self._unused = UnusedParameters(self._trainer, stage)
        self.replicas = self._join_ranks(mode)
        self._size_batches(mode)
        internals.keep_in_place_at_teardown(self._trainer.strategy)
        self._outer_scaler, run_settings.scaler = run_settings.scaler, self.precision.scaler
        stage.attach(self.host)

    def _new_compiler(self) -> Compiler:
        if isinstance(self._trainer.strategy, ShardStrategy):
            raise UnsupportedError("--compile does not go with fsdp", fix="leave one of them out")
        return Compiler(self.precision)

    def _join_ranks(self, mode: BatchMode) -> Alone:
        scaling = self._stage.scaling
        if self._trainer.world_size > 1 and scaling.data_parallel:
            notify(
                "a DataParallel engine's criterion sees whole batches, so every rank runs all of "
                "each: drop the engine to share them out, or the ranks to split them in one process"
            )
        if isinstance(self._trainer.strategy, ShardStrategy):
            from bridge.runtime.fsdp.shards import Shards  # DTensor is slow to import

            return Shards(self._module, self._stage, mode)
        if engine := scaling.sharded_engine:
            notify(
                f"{engine} becomes DDP: each rank holds the whole model and optimizer; "
                "--trainer.strategy fsdp shards them"
            )
        if self._trainer.world_size > 1:
            return Replicas(self._module, self._stage, mode)
        if ranks.is_main_process():
            vars(rank_zero_only)["rank"] = 0  # Lightning's loggers go by a SLURM task's number
        return Alone()

    def _size_batches(self, mode: BatchMode) -> None:
        """For a config's loaders, whose batch size may count for one device or for all."""
        strategy, count = self._trainer.strategy, self._trainer.world_size
        if isinstance(strategy, DataParallelStrategy):
            ranks.share.split_among = len(strategy.device_ids)
        else:
            ranks.share.split_among = 1 if mode is BatchMode.PER_RANK else count
        by_project = self._stage.scaling.asks_for_ranks and mode is BatchMode.PER_RANK
        is_chosen = "devices" in run_settings.trainer_options
        ranks.share.project_ranks = count if by_project and not is_chosen else 1

    def register_components(self) -> None:
        """Show the Trainer what the stage has built."""
        self._module.model = as_one_module(self._stage.model)
        self.replicas.follow(self._module.model, self._parameters())
        self._batchnorm.follow(as_one_module(self._stage.model))
        if self._trainer.enable_autolog_hparams:
            self.host.reporter.log_hparams(self._stage.hparams)
        self.optimization.refuse_doubled_options(self._stage.callbacks.values())
        loggers = getattr(self._stage.runner, "loggers", None)
        listed = loggers.values() if isinstance(loggers, Mapping) else ()
        refuse_idle_overrides([self._stage.runner, *self._stage.callbacks.values(), *listed])
        callbacks, module = internals.callbacks_of(self._trainer), self._module
        for listener in self._stage.callbacks.values():
            if isinstance(listener, NativeCallback) and listener.native not in callbacks:
                callbacks.append(listener.native)
                vars(listener.native).update(log=module.log, log_dict=module.log_dict)
                listener.native.setup(self._trainer, module, self._trainer.state.fn or "fit")

    def _parameters(self) -> list[nn.Parameter]:
        model, optimizers = self._module.model, optimizers_in(self._stage.optimizer)
        stepped = (parameter for optimizer in optimizers for parameter in stepped_by(optimizer))
        return list(dict.fromkeys([*(() if model is None else model.parameters()), *stepped]))

    def follow_components(self) -> None:
        """Done as each loader starts, since callbacks may replace the model or an optimizer."""
        model = self._module.model = as_one_module(self._stage.model)
        parameters = self._parameters()
        if self.is_fitting:
            self.optimization.follow(optimizers_in(self._stage.optimizer), parameters)
        self._batchnorm.follow(model)
        if not isinstance(self._trainer.strategy, ShardStrategy):  # its hooks would not be called
            self._unused.follow(model, self.host.is_check_run)
        wrappers = [
            member for member in members_of(self._stage.model) if isinstance(member, nn.Module)
        ]
        self.precision.follow([*wrappers, *(() if model is None else model.modules())], parameters)
        self.replicas.follow(model, parameters)
        if self.compiler is not None:
            self.compiler.follow(self._stage.model)
        is_plain = not self.optimization.changes_steps
        self.host.skips_hooks = is_plain and fast_path.may_skip_hooks(self._module)
        self.returns_outputs = fast_path.reads_step_outputs(self._trainer)
        groups = (
            is_plain and not self._unused.is_watching and fast_path.may_group_batches(self._trainer)
        )
        self.batches_per_step = fast_path.MOST_BATCHES_PER_STEP if groups else 1

    def lead_callbacks(self, first: Callback) -> None:
        """Put a callback before the Trainer's others, until `close`."""
        internals.set_callbacks(self._trainer, [first, *internals.callbacks_of(self._trainer)])
        self.until_close.callback(internals.drop_callback, self._trainer, first)

    def limited_length(self, length: int | None, batches_before: int) -> int | None:
        """Of a training loader, under `limit_train_batches`."""
        if not (self.is_fitting and fast_path.limits_batches(self._trainer, "train")):
            return length
        allowed = int(self._trainer.num_training_batches) - batches_before
        return allowed if length is None else min(length, allowed)

    def close(self) -> None:
        self.until_close.close()
        self.metrics.close()
        self.optimization.close()
        self.limits.close()
        self.host.close()
        self._unused.close()
        self.replicas.close()
        run_settings.scaler = self._outer_scaler
        self._stage.attach(DETACHED)
