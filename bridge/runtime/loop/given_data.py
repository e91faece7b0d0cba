"""The loaders and the datamodule that a call of the Trainer was given, under Catalyst's names."""

from collections.abc import Callable, Mapping
from typing import Any

from lightning.pytorch import LightningDataModule, Trainer
from lightning.pytorch.utilities import CombinedLoader
from lightning.pytorch.utilities.model_helpers import is_overridden

from bridge.errors import UnsupportedError
from bridge.runtime import internals

_BATCH_HOOKS = ("on_before_batch_transfer", "transfer_batch_to_device", "on_after_batch_transfer")


def take_training_loader(trainer: Trainer) -> dict[str, Any]:
    loaders = _by_suffix(_loaders_of(internals.take_data_source(trainer, "train"), "train"))
    if len(loaders) > 1:
        raise UnsupportedError(
            "Lightning would join the batches of several training loaders, which no runner expects",
            fix="give them to `bridge.wrap` as `loaders`, to run one after another",
        )
    return {"train": loaders[""]} if loaders else {}


def take_evaluation_loaders(trainer: Trainer, loop: str) -> dict[str, Any]:
    """Those of `test` are named `valid` too, since a runner knows no other kind with targets."""
    loaders = _by_suffix(_loaders_of(internals.take_data_source(trainer, loop), loop))
    return {f"valid{suffix}": loader for suffix, loader in loaders.items()}


def prediction_loaders(trainer: Trainer) -> dict[str, Any]:
    loaders = _by_suffix(_loaders_of(internals.prediction_source(trainer), "predict"))
    return {f"valid{suffix}": loader for suffix, loader in loaders.items()}


def _loaders_of(source: Any, loop: str) -> Any:
    if not isinstance(source, LightningDataModule):
        return source
    method = f"{loop}_dataloader"
    return getattr(source, method)() if is_overridden(method, source) else None


def _by_suffix(loaders: Any) -> dict[str, Any]:
    """The first of several has none, so that a runner finds its `valid`."""
    loaders = loaders.iterables if isinstance(loaders, CombinedLoader) else loaders
    if isinstance(loaders, list | tuple):
        loaders = dict(enumerate(loaders))
    if not isinstance(loaders, Mapping):
        return {} if loaders is None else {"": loaders}
    return {f"_{key}" if index else "": loaders[key] for index, key in enumerate(loaders)}


def batch_hooks_of(trainer: Trainer) -> Callable[[Any], Any] | None:
    """A function that takes a batch through the datamodule's hooks, if it has any."""
    datamodule = internals.datamodule_of_call(trainer)
    if datamodule is None or not any(is_overridden(hook, datamodule) for hook in _BATCH_HOOKS):
        return None

    def prepare(batch: Any) -> Any:
        batch = datamodule.on_before_batch_transfer(batch, 0)
        batch = datamodule.transfer_batch_to_device(batch, trainer.strategy.root_device, 0)
        return datamodule.on_after_batch_transfer(batch, 0)

    return prepare
