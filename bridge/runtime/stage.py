"""What the runtime asks of a generation of Catalyst."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from bridge.errors import UnsupportedError
from bridge.runtime.host import Host
from bridge.runtime.scaling import Scaling


def is_training_loader(name: str) -> bool:
    return name.startswith("train")


def find_loss(batch_metrics: Mapping[str, Any], *preferred: object) -> Any:
    """The batch metric to show as the loss, if any."""
    for name in preferred:
        if isinstance(name, str) and name in batch_metrics:
            return batch_metrics[name]
    return next((value for name, value in batch_metrics.items() if "loss" in str(name)), None)


class Stage(ABC):
    """One stage of one runner. Each step does what the release did there, events included.

    The runtime calls them in this order, and sets the gradient mode around each:

        attach, start
          start_epoch
            start_loader; run_batch for each of batches(); end_loader
          end_epoch
        end
    """

    runner: Any

    title = ""
    """Names the stage in the progress bar."""

    is_outdated = False
    """Its runner has been given other arguments since it was made."""

    seeds_its_loop = True
    """False if the loop draws from whatever random state it finds, which may be each rank's own."""

    @property
    @abstractmethod
    def needs_gradients(self) -> bool:
        """Asked once a loader has started, since callbacks may change it."""

    @property
    @abstractmethod
    def is_verbose(self) -> bool:
        """Asks for a progress bar even if nothing trains."""

    @property
    @abstractmethod
    def trains(self) -> bool:
        """False if it is known before `start` that no loader trains."""

    @property
    @abstractmethod
    def preferred_device(self) -> torch.device:
        """Where the release would have run, asked before `start`."""

    @property
    def is_one_of_several(self) -> bool:
        """Whether its run has other stages, which may start from its best epoch."""
        return False

    @property
    def scaling(self) -> Scaling:
        """What the project's old settings ask for, asked before `start`."""
        return Scaling(self.preferred_device)

    @property
    def logdir(self) -> Any:
        """Asked before `start`."""
        return getattr(self.runner, "_logdir", None) or vars(self.runner).get("logdir")

    def move_logdir(self, logdir: Any) -> None:
        """Before `start`, on a rank that has named another folder than rank 0."""
        for holder in (self.runner, getattr(self.runner, "experiment", None)):
            if getattr(holder, "_logdir", None) is not None:
                vars(holder)["_logdir"] = logdir

    @property
    def state(self) -> Any:
        """What callbacks are given."""
        return self.runner

    @property
    def callbacks(self) -> Mapping[Any, Any]:
        return getattr(self.runner, "callbacks", None) or {}

    @property
    def hparams(self) -> Mapping[str, Any]:
        return getattr(self.runner, "hparams", None) or {}

    @property
    def batch_metrics(self) -> Mapping[str, Any]:
        return getattr(self.runner, "batch_metrics", None) or {}

    @property
    def scheduler(self) -> Any:
        return getattr(self.runner, "scheduler", None)

    @property
    def loader_state(self) -> list[Any]:
        """The objects whose attributes say where in which loader the run is."""
        return [self, self.runner]

    def predict_batch(self, batch: Any) -> Any:
        return self.runner.predict_batch(batch)

    def follow_validation(self, unfinished: str) -> bool:
        """Save, and step plateau schedulers, in the middle of a loader. True for an early stop."""
        raise UnsupportedError("this run validates only at its own intervals")

    @property
    @abstractmethod
    def model(self) -> Any:
        """A module or a dict of them; None while there is none."""

    @property
    @abstractmethod
    def optimizer(self) -> Any:
        """An optimizer, a dict of them, or None."""

    @property
    @abstractmethod
    def loaders(self) -> Mapping[str, Any]:
        """The loaders of the epoch that has just started, in order."""

    @property
    @abstractmethod
    def num_epochs(self) -> int: ...

    @property
    @abstractmethod
    def epochs_left(self) -> int:
        """Asked between epochs; 0 after an early stop."""

    @property
    @abstractmethod
    def loss(self) -> Any:
        """The loss of the batch that has just run, or None."""

    @property
    @abstractmethod
    def epoch_metrics(self) -> Mapping[str, Mapping[str, Any]]:
        """The metrics of this epoch so far, by loader."""

    @property
    @abstractmethod
    def prints_metrics(self) -> bool:
        """Whether one of the runner's own loggers reports each epoch on the console."""

    @abstractmethod
    def attach(self, host: Host) -> None:
        """Hand the runner the services of the Trainer that it runs under."""

    @abstractmethod
    def start(self, num_epochs: int | None) -> None:
        """Build everything and fire the start event. `num_epochs` replaces the runner's own."""

    @abstractmethod
    def start_epoch(self) -> None: ...

    @abstractmethod
    def start_evaluation(self) -> None:
        """Make ready for loaders that run outside any epoch."""

    @abstractmethod
    def start_loader(self, name: str, loader: Any) -> None: ...

    @abstractmethod
    def batches(self) -> Iterator[Any]:
        """The batches of the started loader, up to where the release would leave it."""

    @abstractmethod
    def run_batch(self, batch: Any) -> None: ...

    @abstractmethod
    def end_loader(self) -> None: ...

    @abstractmethod
    def end_epoch(self) -> None: ...

    @abstractmethod
    def end(self) -> None: ...

    @abstractmethod
    def fail(self, exception: BaseException) -> None:
        """Fire the exception event, whose listeners may raise the exception again."""
