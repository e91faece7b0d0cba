"""A stage's loader metrics, as Lightning's callbacks and loggers get them."""

import contextlib
import math
from collections.abc import Collection, Mapping
from typing import Any

from lightning.pytorch import LightningModule

from bridge.base.numbers import numeric_items
from bridge.runtime import internals
from bridge.runtime.loggers.reporting import Reporter
from bridge.runtime.stage import Stage

_DECIDING_HOOKS = ("on_train_epoch_end", "on_validation_end")


class MetricPublisher:
    """A loader's metric is named `{loader}/{metric}`; a metric of the epoch has no prefix."""

    def __init__(self, module: LightningModule, stage: Stage, reporter: Reporter) -> None:
        self._module, self._stage, self._reporter = module, stage, reporter
        self._published: dict[str, float] = {}
        self._known_loaders: set[str] = set()
        self._paused = contextlib.ExitStack()

    def note_loaders(self) -> None:
        """Before a callback can leave one out."""
        self._known_loaders.update(self._stage.loaders or ())

    def start_epoch(self, running: Collection[str]) -> None:
        """A callback that monitors a loader sits out an epoch without it, as under Lightning."""
        self.close()
        self._published = {}
        missing = tuple(f"{name}/" for name in self._known_loaders.difference(running))
        self._known_loaders.update(running)
        trainer = self._module.trainer
        for callback in (*trainer.checkpoint_callbacks, *trainer.early_stopping_callbacks):
            if str(getattr(callback, "monitor", None)).startswith(missing):
                hooks = dict.fromkeys(_DECIDING_HOOKS, _do_nothing)
                self._paused.callback(internals.shadow_methods(callback, **hooks))

    def close(self) -> None:
        self._paused.close()

    def _named(self, ran: Collection[str], prefixes: Mapping[str, str]) -> dict[str, float]:
        return {
            name if loader == "_epoch_" else f"{prefixes.get(loader, loader)}/{name}": value
            for loader, values in self._stage.epoch_metrics.items()
            for name, value in numeric_items(values).items()
            if loader in ran or not math.isinf(value)  # a skipped loader's placeholder
        }

    def show(self, ran: Collection[str], prefixes: Mapping[str, str]) -> None:
        """To Lightning's callbacks alone, before the runner has added to them."""
        internals.show_to_callbacks(self._module, self._named(ran, prefixes))

    def publish(self, ran: Collection[str], prefixes: Mapping[str, str]) -> None:
        """Log what is new. `prefixes` replace the names of some loaders."""
        metrics = self._named(ran, prefixes)
        # By their text, since NaN differs from itself.
        new = {
            name: value
            for name, value in metrics.items()
            if repr(self._published.get(name)) != repr(value)
        }
        self._published |= new
        if self._module.trainer.state.fn == "fit":
            internals.show_to_callbacks(self._module, new)
            self._reporter.log_metrics(new)
        else:  # `validate` and `test` return only what Lightning itself sends to the loggers
            self._module.log_dict(new, batch_size=1, rank_zero_only=True)  # equal on all ranks

    def forget_published(self) -> None:
        """After a validation in the middle of an epoch, so that the next is logged whole."""
        self._published = {}


def _do_nothing(*_: Any) -> None: ...
