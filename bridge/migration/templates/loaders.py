"""Runs named loaders one after another. Lightning would mix several training loaders."""

import contextlib
from collections.abc import Iterator, Mapping
from operator import length_hint
from typing import Any

from lightning.fabric.utilities.distributed import DistributedSamplerWrapper
from lightning.pytorch import LightningDataModule
from torch.utils.data import DataLoader, DistributedSampler, RandomSampler, SequentialSampler


class NamedLoaders(LightningDataModule):
    """Those whose names start with `train` are trained on. It serves an `EventModule`.

    Args:
        loaders: In the order in which they run.
        periods: A loader that is named here runs only in the epochs that its period divides.
    """

    trainer: Any

    def __init__(
        self, loaders: Mapping[str, Any] | None = None, periods: Mapping[str, int] | None = None
    ) -> None:
        super().__init__()
        self.loaders, self.periods = dict(loaders or {}), dict(periods or {})

    def due(self) -> dict[str, Any]:
        epoch, is_fit = self.trainer.current_epoch + 1, self.trainer.state.fn == "fit"
        periods = {name: self.periods.get(name, 1) for name in self.loaders}
        names = (name for name, period in periods.items() if period)
        return {n: self.loaders[n] for n in names if not is_fit or epoch % periods[n] == 0}

    def evaluated(self) -> dict[str, Any]:
        return {name: own for name, own in self.due().items() if not name.startswith("train")}

    def up_to_last_trained(self) -> dict[str, Any]:
        due = self.due()
        while due and not next(reversed(due)).startswith("train"):
            due.popitem()
        return due

    def train_dataloader(self) -> "InTurn":
        return InTurn(self.up_to_last_trained(), self.trainer)

    def val_dataloader(self) -> list["InTurn"]:
        earlier = self.up_to_last_trained() if self.trainer.state.fn == "fit" else {}
        later = ((name, own) for name, own in self.evaluated().items() if name not in earlier)
        return [InTurn({name: own}, self.trainer) for name, own in later]

    def test_dataloader(self) -> list["InTurn"]:
        return self.val_dataloader()

    def predict_dataloader(self) -> list[Any]:
        return list(self.evaluated().values())


class InTurn:
    """Several loaders as one. Of those that do not train, only the last gives its batches."""

    limit: int | None = None

    def __init__(self, loaders: Mapping[str, Any], trainer: Any) -> None:
        self.trainer = trainer
        self.loaders = {name: share_of(loader, trainer) for name, loader in loaders.items()}
        *earlier, last = loaders
        names = [*(name for name in earlier if name.startswith("train")), last]
        self.lengths = {name: len(self.loaders[name]) for name in names}
        self.dataset = getattr(loaders[names[0]], "dataset", None)

    def __len__(self) -> int:
        return sum(self.lengths.values())

    def cut_each(self, limit: int) -> int:
        """For a short run, such as that of `bridge verify`. Returns how many batches are left."""
        self.limit = limit
        return sum(min(length, limit) for length in self.lengths.values())

    def __iter__(self) -> Iterator[Any]:
        for name, loader in self.loaders.items():
            for sampler in (getattr(loader, key, None) for key in ("sampler", "batch_sampler")):
                if isinstance(sampler, DistributedSampler):
                    sampler.set_epoch(self.trainer.current_epoch)
            module = self.trainer.lightning_module
            if name not in self.lengths:
                module.evaluate_in_between(name, loader)
                continue
            for count, batch in enumerate(module.batches_of(name, loader, len(loader)), 1):
                yield batch
                if count == self.limit:
                    break


def share_of(loader: Any, trainer: Any) -> Any:
    """This rank's part, as Lightning gives it to a DataLoader that it can see."""
    if trainer.world_size == 1:
        return loader
    if type(loader) is not DataLoader:
        raise TypeError(f"only a DataLoader can be divided among ranks, not {loader!r}")
    ranks = {"num_replicas": trainer.world_size, "rank": trainer.global_rank}
    kept = ("num_workers", "collate_fn", "pin_memory", "worker_init_fn")
    options = {name: getattr(loader, name) for name in kept}
    if loader.batch_size is None and loader.batch_sampler is not None:
        batches: Any = DistributedSamplerWrapper(loader.batch_sampler, shuffle=False, **ranks)
        return DataLoader(loader.dataset, batch_sampler=batches, **options)
    rows: Any
    if type(loader.sampler) in (RandomSampler, SequentialSampler):
        rows = DistributedSampler(
            loader.dataset, shuffle=type(loader.sampler) is RandomSampler, **ranks
        )
    else:
        rows = DistributedSamplerWrapper(loader.sampler, shuffle=False, **ranks)
    options |= {"sampler": rows, "drop_last": loader.drop_last}
    return DataLoader(loader.dataset, loader.batch_size, **options)


@contextlib.contextmanager
def following_resized_loaders(trainer: Any) -> Iterator[None]:
    """Lightning has counted an epoch's batches before the code that may change their number."""

    def sizes() -> list[tuple[int, int]]:
        loaders = trainer.datamodule.loaders.values()
        return [(len(one), length_hint(getattr(one, "dataset", ()))) for one in loaders]

    before = sizes()
    yield
    if trainer.state.fn == "fit" and sizes() != before:
        for loop in (trainer.fit_loop, trainer.fit_loop.epoch_loop.val_loop):
            loop._combined_loader = None
            loop.setup_data()
