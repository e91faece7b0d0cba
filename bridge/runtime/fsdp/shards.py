"""Ranks that each hold a part of the weights, gradients and optimizer state as they train."""

import contextlib
import zlib
from collections.abc import Iterator
from typing import Any

from torch import distributed as dist

from bridge.runtime.fsdp.guard import Guard
from bridge.runtime.fsdp.limits import cannot_shard, refuse_unfit_components
from bridge.runtime.fsdp.strategy import ShardStrategy
from bridge.runtime.fsdp.weights import ShardedWeights
from bridge.runtime.replicas import Replicas
from bridge.runtime.stage import Stage, is_training_loader
from bridge.runtime.stepping import optimizers_in


class Shards(Replicas):
    """Shards at a training loader's first batch, and is plain `Replicas` outside such loaders."""

    def __init__(self, strategy: ShardStrategy, stage: Stage, splits_batches: bool) -> None:
        super().__init__(strategy.root_device, stage.trains, splits_batches)
        self._mesh, self._stage = strategy.device_mesh["data_parallel"], stage
        self._is_training = False
        self._sharded: tuple[ShardedWeights, Guard] | None = None

    @property
    def is_sharded(self) -> bool:
        return self._sharded is not None

    def start_loader(self, name: str) -> None:
        super().start_loader(name)
        self._is_training = is_training_loader(name)

    def start_batch(self, batch: Any) -> None:
        super().start_batch(batch)
        if self._is_training and self._sharded is None:
            self._shard()
        if self._sharded is not None:
            self._sharded[1].weight = self._weight * dist.get_world_size()

    def batch(self) -> contextlib.AbstractContextManager[Any]:
        return super().batch() if self._sharded is None else self._sharded[1]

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
        super().close()

    def _shard(self) -> None:
        if self._model is None:
            raise cannot_shard("the runner has no model")
        optimizers = optimizers_in(self._stage.optimizer)
        refuse_unfit_components(self._model, optimizers)
        weights = ShardedWeights(self._model, optimizers, self._mesh, self._meet)
        self._sharded = weights, Guard(weights.blocks, self._meet)

    def _gather(self) -> None:
        if self._sharded is not None:
            weights, guard = self._sharded
            guard.close()
            weights.gather(optimizers_in(self._stage.optimizer))
            self._sharded = None

    def most(self, number: int) -> int:
        return self._meet("goes on to the next batch", number)

    def _meet(self, action: str, number: int = 0) -> int:
        """Precedes each exchange of shards, so that ranks which part ways fail and do not hang."""
        code = zlib.crc32(action.encode())
        highest, lowest, most = self._maximum([code, -code, number])
        if highest != -lowest:
            raise cannot_shard(
                f"rank {dist.get_rank()} {action.splitlines()[0]}, but another does not: in a "
                "training batch all ranks must use the model alike"
            )
        return most
