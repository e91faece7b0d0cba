"""The loaders and the datamodule that a call of the Trainer was given, under Catalyst's names."""

from collections.abc import Callable, Mapping
from typing import Any

from lightning.pytorch import LightningDataModule, Trainer
from lightning.pytorch.utilities import CombinedLoader
from lightning.pytorch.utilities.model_helpers import is_overridden

from bridge.errors import UnsupportedError
from bridge.runtime import internals

_LOOPS = {"fit": ("train", "val"), "validate": ("val",), "test": ("test",)}
_BATCH_HOOKS = ("on_before_batch_transfer", "transfer_batch_to_device", "on_after_batch_transfer")


class GivenData:
    """Takes the data from the Trainer's loops, which then ask the module for their tickets."""

    def __init__(self, trainer: Trainer) -> None:
        self._device = trainer.strategy.root_device
        self.datamodule = internals.datamodule_of_call(trainer)
        loops = _LOOPS.get(trainer.state.fn.value, ()) if trainer.state.fn else ()
        self._sources = {loop: internals.take_data_source(trainer, loop) for loop in loops}
        if not loops:
            self._sources["predict"] = internals.prediction_source(trainer)

    def training_loader(self) -> dict[str, Any]:
        loaders = self._loaders("train")
        if len(loaders) > 1:
            raise UnsupportedError(
                "Lightning would join several training loaders' batches, which no runner expects",
                fix="give them to `bridge.wrap` as `loaders`, to run one after another",
            )
        return {"train": loaders[""]} if loaders else {}

    def evaluation_loaders(self) -> dict[str, Any]:
        """Those of `test` are named `valid` too, the only other kind with targets in Catalyst."""
        loop = next(reversed(self._sources))
        return {f"valid{suffix}": loader for suffix, loader in self._loaders(loop).items()}

    def _loaders(self, loop: str) -> dict[str, Any]:
        """By a suffix for their names. The first has none, so that a runner finds its `valid`."""
        given, method = self._sources[loop], f"{loop}_dataloader"
        if isinstance(given, LightningDataModule):
            given = getattr(given, method)() if is_overridden(method, given) else None
        if isinstance(given, CombinedLoader):
            given = given.iterables
        if isinstance(given, list | tuple):
            given = dict(enumerate(given))
        if not isinstance(given, Mapping):
            return {} if given is None else {"": given}
        return {f"_{key}" if index else "": given[key] for index, key in enumerate(given)}

    def batch_hooks(self) -> Callable[[Any], Any] | None:
        """A function that takes a batch through the datamodule's hooks, if it has any."""
        data = self.datamodule
        if data is None or not any(is_overridden(hook, data) for hook in _BATCH_HOOKS):
            return None

        def prepare(batch: Any) -> Any:
            batch = data.on_before_batch_transfer(batch, 0)
            batch = data.transfer_batch_to_device(batch, self._device, 0)
            return data.on_after_batch_transfer(batch, 0)

        return prepare
