"""Lightning's sharded strategies, as far as a runner can train under them."""

from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.strategies import FSDPStrategy, ModelParallelStrategy, Strategy

from bridge.errors import UnsupportedError


class ShardStrategy(ModelParallelStrategy):
    """Sets up the processes and the mesh. `Shards` applies `fully_shard` once there is a model."""

    def __init__(self, ranks: int) -> None:
        super().__init__(ranks, tensor_parallel_size=1, save_distributed_checkpoint=False)

    def setup(self, trainer: Trainer) -> None:
        """Set up without requiring a `configure_model` that shards."""
        Strategy.setup(self, trainer)

    def lightning_module_state_dict(self) -> dict[str, Any]:
        return Strategy.lightning_module_state_dict(self)

    def optimizer_state(self, optimizer: Any) -> dict[str, Any]:
        """Return the state as it is. The inherited method takes a step to fill an empty one."""
        return Strategy.optimizer_state(self, optimizer)


def asks_for_shards(strategy: Any, ranks: int) -> bool:
    """Whether a Trainer's `strategy` is a sharded one. Refuses options that would be dropped."""
    if isinstance(strategy, str):
        is_sharded, is_plain = strategy.startswith("fsdp"), strategy == "fsdp"
    else:
        is_sharded = isinstance(strategy, FSDPStrategy | ModelParallelStrategy)
        plain = FSDPStrategy(), ModelParallelStrategy(), ModelParallelStrategy(ranks, 1)
        is_plain = any(_options_of(default) == _options_of(strategy) for default in plain)
    if is_sharded and not is_plain:
        name = strategy if isinstance(strategy, str) else type(strategy).__name__
        raise UnsupportedError(
            f"the options of {name} cannot be honoured: a runner's models are fully sharded, "
            "block by block, over all ranks",
            fix="pass --trainer.strategy fsdp",
        )
    return is_sharded


def _options_of(strategy: Any) -> tuple[type, dict[str, Any]]:
    """Return a strategy's class and options, without the helper objects of each instance."""
    one, other = vars(FSDPStrategy()), vars(FSDPStrategy())
    helpers = {name for name in one if one[name] != other[name]}
    return type(strategy), {
        name: value for name, value in vars(strategy).items() if name not in helpers
    }
