"""Where a run is, and the metrics of its batch, its loader and its epoch."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from numbers import Real
from typing import Any

import torch
from lightning.pytorch import LightningModule

LASTING_COUNTS = ("all_batches", "all_samples")


class Progress:
    stop_repeats_epoch = False
    """The next stage does not count an epoch that has stopped this one early."""

    loader: Any = None
    loader_key: Any = None
    is_train_loader = False
    batch_size = 0
    need_early_stop = False

    def attach(self, pl_module: LightningModule, **settings: Any) -> None:
        self.pl_module = pl_module
        self.counts: Counter[str] = Counter()
        self.best_scores: dict[str, float] = {}
        self.batch_metrics: dict[str, Any] = {}
        self.loader_metrics: dict[str, Any] = {}
        self.epoch_scores: dict[str, dict[str, Any]] = defaultdict(dict)
        self.history: dict[int, Any] = {}
        self.is_in_epoch = self.need_early_stop = False
        vars(self).update(settings)

    @property
    def epochs_done(self) -> int:
        return self.counts["epochs"] - self.is_in_epoch

    def counts_for_next_stage(self) -> dict[str, int]:
        is_repeated = self.stop_repeats_epoch and self.pl_module.trainer.should_stop
        epochs = self.counts["epochs_before"] + self.counts["epochs"] - is_repeated
        return {"epochs_before": epochs, **{name: self.counts[name] for name in LASTING_COUNTS}}

    def begin_epoch(self) -> None:
        self.counts["epochs"], self.is_in_epoch = self.pl_module.current_epoch + 1, True
        self.epoch_scores = defaultdict(dict)

    def begin_loader(self, name: str, loader: Any) -> None:
        self.loader_key, self.loader = name, loader
        self.is_train_loader = name.startswith("train")
        self.counts["loader_batches"] = self.counts["loader_samples"] = 0
        self.loader_metrics = {}
        self.running_means: dict[str, tuple[float, float]] = {}

    def begin_batch(self, size: int) -> None:
        self.batch_size, self.batch_metrics = size, {}
        for scope in ("loader", "stage", "all"):
            self.counts[f"{scope}_batches"] += 1
            self.counts[f"{scope}_samples"] += size

    def add_to_means(self, *names: str, weight: float = 1) -> None:
        """The batch metrics that are named, or else all."""
        values = {name: self.batch_metrics[name] for name in names} or self.batch_metrics
        for name, value in numbers_among(values).items():
            mean, total = self.running_means.get(name, (value, 0))
            step = 0 if value == mean else (value - mean) * weight / (total + weight)
            self.running_means[name] = mean + step, total + weight

    def publish_means(self) -> None:
        self.loader_metrics.update({name: mean for name, (mean, _) in self.running_means.items()})

    def finish_loader(self) -> None:
        self.loader_metrics.update(self.mean_of_ranks(self.loader_metrics))
        self.epoch_scores[self.loader_key] = self.loader_metrics

    def mean_of_ranks(self, values: Mapping[str, Any]) -> dict[str, float]:
        own = numbers_among(values)
        shares: list[Any] = [own] * self.pl_module.trainer.world_size
        if len(shares) == 1:
            return own
        torch.distributed.all_gather_object(shares, own)
        having = {name: [share[name] for share in shares if name in share] for name in own}
        return {name: sum(numbers) / len(numbers) for name, numbers in having.items()}

    def scores_by_loader(self) -> Mapping[str, Mapping[str, Any]]:
        return self.epoch_scores

    def score(self, monitor: str) -> Any:
        """That of `loader/name`, or None if the loader has not run in this epoch."""
        loader, _, name = monitor.partition("/")
        data: Any = getattr(self.pl_module.trainer, "datamodule", None)
        return self.scores_by_loader()[loader][name] if loader in data.due() else None

    def set_score(self, loader: str, name: str, value: float) -> None:
        self.epoch_scores[loader][name] = value

    def shown_loss(self, name: str = "loss") -> torch.Tensor | None:
        """The batch metric of that name, or else the first that is called a loss."""
        names = (key for key in (name, *self.batch_metrics) if key == name or "loss" in key)
        found = next((self.batch_metrics[key] for key in names if key in self.batch_metrics), None)
        return None if found is None else torch.as_tensor(found).detach()


def numbers_among(values: Mapping[str, Any]) -> dict[str, float]:
    def is_number(value: Any) -> bool:
        return isinstance(value, Real) or getattr(value, "shape", None) in ((), (1,))

    numbers = {name: value for name, value in values.items() if is_number(value)}
    return {name: float(getattr(one, "item", one.__float__)()) for name, one in numbers.items()}
