"""What a script finds after a run: its model, its scores, and its weights under their old names."""

import csv
import itertools
import math
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint
from torch.utils.tensorboard import SummaryWriter


class LeaveModel(Callback):
    """On its device, and in its last loader's mode. Lightning leaves it training, on the CPU."""

    def __init__(self, training: bool = False) -> None:
        self.training = training

    def teardown(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        run = getattr(pl_module, "run", None)
        pl_module.to(trainer.strategy.root_device)
        pl_module.model.train(self.training if run is None else run.is_train_loader)


def scores_of(trainer: Trainer, loader: str = "valid") -> dict[str, float]:
    """The latest metrics of a loader, by their names alone."""
    scores = trainer.callback_metrics.items()
    own = ((name, value) for name, value in scores if name.startswith(f"{loader}/"))
    return {name.removeprefix(f"{loader}/"): float(value) for name, value in own}


class LoaderLogs(Callback):
    """Writes each epoch's scores by loader, where one of Catalyst's loggers did."""

    def __init__(self, *folder: Any) -> None:
        self.folder = Path(*folder)

    def write(self, loader: str, epoch: int, scores: dict[str, float]) -> None:
        raise NotImplementedError

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.on_train_end(trainer, pl_module)  # only now are all scores of the epoch before there

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self.epoch = trainer.current_epoch + 1

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        epoch = vars(self).pop("epoch", None)
        names = (name.partition("/")[0] for name in trainer.callback_metrics if "/" in name)
        for loader in dict.fromkeys(names) if epoch and trainer.is_global_zero else ():
            self.folder.mkdir(parents=True, exist_ok=True)
            self.write(loader, epoch, scores_of(trainer, loader))


class CsvTables(LoaderLogs):
    """Adds a row to `<loader>.csv`."""

    def write(self, loader: str, epoch: int, scores: dict[str, float]) -> None:
        with (self.folder / f"{loader}.csv").open("a+", newline="", encoding="utf-8") as file:
            file.seek(0)
            headers = [row for row in csv.reader(file) if row[:1] == ["step"]]
            header = ["step", *sorted(scores)]
            csv.writer(file).writerows([header] * (headers[-1:] != [header]))
            csv.writer(file).writerow([epoch, *(scores[name] for name in header[1:])])


class TensorBoardRuns(LoaderLogs):
    """Adds `<metric>/epoch` to the run `<loader>`, for the script that reads it."""

    def write(self, loader: str, epoch: int, scores: dict[str, float]) -> None:
        with SummaryWriter(self.folder / loader) as writer:
            for name, score in scores.items():
                writer.add_scalar(f"{name}/epoch", score, epoch)


def parts_of(pl_module: Any) -> dict[str, Any]:
    """The criteria, optimizers and schedulers, by their keys in a `.pth` file."""
    parts: dict[str, Any] = {}
    for name in ("criterion", "optimizer", "scheduler"):
        given: Any = getattr(pl_module, name if name == "criterion" else f"given_{name}", None)
        is_several = isinstance(given, dict | torch.nn.ModuleDict)
        parts |= {f"{name}_{key}": given[key] for key in given} if is_several else {name: given}
    having = ((name, part) for name, part in parts.items() if hasattr(part, "state_dict"))
    return {f"{name}_state_dict": part for name, part in having}


def states_of(pl_module: Any) -> dict[str, Any]:
    return {key: part.state_dict() for key, part in parts_of(pl_module).items()}


def unwrapped(model: Any) -> Any:
    """The keys of a `.pth` file lack the `module.` of a parallel wrapper."""
    return model.module if isinstance(model, torch.nn.DataParallel) else model


def set_aside(file: Path) -> None:
    """As `best.pth.1`, `best.pth.2` and so on."""
    if file.exists():
        names = (Path(f"{file}.{number}") for number in itertools.count(1))
        file.rename(next(name for name in names if not name.exists()))


class PthWeights(Checkpoint):
    """Writes the network's weights as `model.last.pth` and, with a monitor, `model.best.pth`."""

    def __init__(
        self,
        folder: Any,
        monitor: str | None = None,
        mode: str = "min",
        min_delta: float | None = None,
    ) -> None:
        self.folder, self.monitor, self.min_delta = Path(folder), monitor, min_delta
        self.sign, self.best = 1 if mode == "min" else -1, math.inf

    def files(self, trainer: Trainer, pl_module: Any) -> dict[str, Any]:
        """The contents by file name, where `{}` stands for `best` or `last`."""
        return {"model.{}.pth": unwrapped(pl_module.model).state_dict()}

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        score = self.sign * float(trainer.callback_metrics.get(str(self.monitor), math.nan))
        gains = score < self.best if self.min_delta is None else score <= self.best - self.min_delta
        is_best = gains or bool(
            self.monitor and self.best == math.inf and not trainer.current_epoch
        )
        self.best = score if gains else self.best
        for pattern, content in self.files(trainer, pl_module).items():
            for name in ("last", "best")[: 1 + is_best] if trainer.is_global_zero else ():
                if name == "best" and not trainer.current_epoch:  # it is an earlier run's
                    set_aside(self.folder / pattern.format(name))
                self.save(content, pattern.format(name))
        trainer.strategy.barrier()

    def save(self, content: Any, name: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        torch.save(content, partial := self.folder / f"{name}.part")
        partial.replace(partial.with_suffix(""))

    def earlier_best(self) -> float | None:
        """The score of the best file that is in the folder."""
        raise NotImplementedError

    @property
    def state_key(self) -> str:
        return f"{type(self).__name__}({self.folder.name}, {self.monitor})"

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict["best"]


class PthCheckpoints(PthWeights):
    """Writes `last.pth` and `best.pth`, with `model_state_dict`, `epoch` and `valid_metrics`.

    Args:
        full: Write `_full.pth` twins too, with the optimizer and the scheduler.
        plain_is_full: Put those into both.
        epochs_before: Added to `global_epoch`.
        epoch_is_global: Add them to `epoch` too.
        scores: Add `epoch_metrics`, "nested" by loader or "flat" as in `valid_loss`.
        entries: Further keys of the files.
    """

    def __init__(
        self,
        folder: Any,
        monitor: str | None = None,
        mode: str = "min",
        min_delta: float | None = None,
        full: bool = False,
        plain_is_full: bool = False,
        epochs_before: int = 0,
        epoch_is_global: bool = False,
        scores: str | None = None,
        **entries: Any,
    ) -> None:
        super().__init__(folder, monitor, mode, min_delta)
        self.full, self.plain_is_full, self.entries = full, plain_is_full, entries
        self.epochs_before, self.epoch_is_global = epochs_before, epoch_is_global
        self.scores = scores

    def epoch_of(self, trainer: Trainer) -> int:
        return self.epochs_before * self.epoch_is_global + trainer.current_epoch + 1

    def files(self, trainer: Trainer, pl_module: Any) -> dict[str, Any]:
        models = {"model": pl_module.model}
        if getattr(getattr(pl_module, "run", pl_module), "model_keys", None):
            models = {f"model_{key}": member for key, member in pl_module.model.items()}
        content = {
            **{
                f"{name}_state_dict": unwrapped(model).state_dict()
                for name, model in models.items()
            },
            "epoch": self.epoch_of(trainer),
            "global_epoch": self.epochs_before + trainer.current_epoch + 1,
            "valid_metrics": scores_of(trainer, str(self.monitor).partition("/")[0]),
            **self.entries,
        }
        if self.scores:
            content["epoch_metrics"] = self.epoch_metrics(trainer)
        if not self.full:
            return {"{}.pth": content}
        whole = content | states_of(pl_module)
        if run := getattr(pl_module, "run", None):
            whole["global_batch_step"] = run.counts["all_batches"] * trainer.world_size
            whole["global_sample_step"] = run.counts["all_samples"] * trainer.world_size
        return {"{}.pth": whole if self.plain_is_full else content, "{}_full.pth": whole}

    def best_file(self) -> dict[str, Any]:
        path = self.folder / "best.pth"
        return torch.load(path, map_location="cpu", weights_only=True) if path.exists() else {}

    def earlier_best(self) -> float | None:
        best, (loader, _, name) = self.best_file(), str(self.monitor).partition("/")
        scores = best.get("valid_metrics") or best.get("epoch_metrics", {}).get(loader, {})
        return scores.get(name)

    def epoch_metrics(self, trainer: Trainer) -> dict[str, Any]:
        logged = {name: one for name, one in trainer.callback_metrics.items() if "/" in name}
        if self.scores == "flat":
            return {name.replace("/", "_", 1): float(one) for name, one in logged.items()}
        loaders = (name.partition("/")[0] for name in logged)
        return {loader: scores_of(trainer, loader) for loader in loaders}
