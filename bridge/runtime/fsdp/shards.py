"""Ranks that each hold a part of the weights, gradients and optimizer state as they train."""

import contextlib
import zlib
from collections.abc import Iterator
from typing import Any

from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torch import distributed as dist
from torch.optim.optimizer import register_optimizer_step_pre_hook

from bridge.base.fingerprints import checksum
from bridge.runtime.components import optimizers_in
from bridge.runtime.coordination import sync_points
from bridge.runtime.distributed.replicas import Replicas
from bridge.runtime.fsdp.guard import Guard
from bridge.runtime.fsdp.limits import cannot_shard, refuse_unfit_components
from bridge.runtime.fsdp.strategy import ShardStrategy
from bridge.runtime.fsdp.weights import ShardedWeights
from bridge.runtime.scaling import BatchMode
from bridge.runtime.stage import Stage, is_training_loader
from bridge.utils.optimizers import stepped_by


class Shards(Replicas):
    """Shards the model during each training loader, and acts as plain `Replicas` otherwise."""

    def __init__(self, module: LightningModule, stage: Stage, mode: BatchMode) -> None:
        super().__init__(module, stage, mode)
        assert isinstance(self._strategy, ShardStrategy)
        self._mesh = self._strategy.device_mesh["data_parallel"]
        self._model: nn.Module | None = None
        self._is_training = False
        self._sharded: tuple[ShardedWeights, Guard] | None = None
        self._step_hook = register_optimizer_step_pre_hook(self._refuse_unaveraged_step)

    def follow(self, model: nn.Module | None, parameters: list[nn.Parameter]) -> None:
        super().follow(model, parameters)
        self._model = model

    def _refuse_unaveraged_step(self, optimizer: Any, *_: Any) -> None:
        if not any(optimizer is known for known in optimizers_in(self._stage.optimizer)):
            if self._sharded is not None and optimizer in self._networks.long_lived:
                raise cannot_shard("an optimizer steps that the runner was not given")
        elif self._sharded is None:
            gradients = checksum([parameter.grad for parameter in stepped_by(optimizer)])
            if not sync_points.all_agree("steps outside a training batch", gradients):
                raise cannot_shard("a backward pass outside the training batches is not averaged")

    def start_loader(self, name: str) -> None:
        super().start_loader(name)
        self._is_training = is_training_loader(name)

    def start_batch(self, batch: Any) -> None:
        super().start_batch(batch)
        if self._is_training and self._sharded is None:
            self._shard()
        if self._sharded is not None:
            self._sharded[1].weight = self._weight * dist.get_world_size()

    @contextlib.contextmanager
    def batch(self, with_gradients: bool) -> Iterator[None]:
        guard = contextlib.nullcontext() if self._sharded is None else self._sharded[1]
        with super().batch(with_gradients), guard:
            yield

    def end_loader(self, name: str) -> None:
        self._gather()
        super().end_loader(name)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        was_training = self._is_training
        self._gather()
        with super().paused():
            yield
        self._is_training = was_training

    def close(self) -> None:
        if self._sharded is not None:  # a batch has failed, and the other ranks may be anywhere
            (weights, guard), self._sharded = self._sharded, None
            guard.close()
            weights.abandon()
        else:
            self._move_state_to_device()
        self._step_hook.remove()
        super().close()

    def _move_state_to_device(self) -> None:
        """Move the optimizers' state back from the CPU, where it is kept between loaders."""
        for optimizer in optimizers_in(self._stage.optimizer):
            for parameter, state in optimizer.state.items():
                tensors = {
                    name: value
                    for name, value in state.items()
                    if isinstance(value, Tensor) and value.ndim
                }
                state.update(
                    {name: tensor.to(parameter.device) for name, tensor in tensors.items()}
                )

    def _shard(self) -> None:
        if self._model is None:
            raise cannot_shard("the runner has no model")
        optimizers = optimizers_in(self._stage.optimizer)
        refuse_unfit_components(self._model, optimizers)
        weights = ShardedWeights(self._model, optimizers, self._mesh, self._sync_point)
        self._sharded = weights, Guard(weights.blocks, self._sync_point)

    def _gather(self) -> None:
        if self._sharded is not None:
            weights, guard = self._sharded
            guard.close()
            weights.gather(optimizers_in(self._stage.optimizer))
            self._sharded = None

    def most(self, number: int) -> int:
        with self._explaining_divergence("goes on to the next batch"):
            return super().most(number)

    def _sync_point(self, action: str) -> None:
        """Check that all ranks do the same before shards are exchanged, so that none hangs."""
        summary, _, details = action.partition("\n")
        with self._explaining_divergence(summary):
            if not sync_points.all_agree(summary, zlib.crc32(details.encode())):
                raise _divergence_error(summary)

    @contextlib.contextmanager
    def _explaining_divergence(self, action: str) -> Iterator[None]:
        try:
            yield
        except sync_points.RanksDivergedError as error:
            if error.fix is None or self._sharded is None:  # without a fix, another rank has failed
                raise
            raise _divergence_error(action) from error


def _divergence_error(action: str) -> Exception:
    return cannot_shard(
        f"rank {dist.get_rank()} {action}, but another does not: in a training batch all ranks "
        "must use the model alike"
    )
