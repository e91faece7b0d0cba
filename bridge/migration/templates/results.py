"""What a script finds after a run: its model, its scores, and its weights under their old names."""

import csv
import itertools
import math
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint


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


class CsvTables(Callback):
    """Adds a row for each epoch to `<loader>.csv`, where Catalyst's CSV logger did."""

    def __init__(self, *folder: Any) -> None:
        self.folder = Path(*folder)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.on_train_end(trainer, pl_module)  # only now are all scores of the epoch before there

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self.epoch = trainer.current_epoch + 1

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        epoch = vars(self).pop("epoch", None)
        names = (name.partition("/")[0] for name in trainer.callback_metrics if "/" in name)
        for loader in dict.fromkeys(names) if epoch and trainer.is_global_zero else ():
            scores, path = scores_of(trainer, loader), self.folder / f"{loader}.csv"
            self.folder.mkdir(parents=True, exist_ok=True)
            with path.open("a+", newline="", encoding="utf-8") as file:
                file.seek(0)
                headers = [row for row in csv.reader(file) if row[:1] == ["step"]]
                header = ["step", *sorted(scores)]
                csv.writer(file).writerows([header] * (headers[-1:] != [header]))
                csv.writer(file).writerow([epoch, *(scores[name] for name in header[1:])])


def weights_of(model: Any) -> dict[str, Any]:
    """Without the `module.` of a parallel wrapper."""
    is_wrapped = isinstance(model, torch.nn.DataParallel)
    return (model.module if is_wrapped else model).state_dict()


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
        return {"model.{}.pth": weights_of(pl_module.model)}

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        score = self.sign * float(trainer.callback_metrics.get(str(self.monitor), math.nan))
        gains = score < self.best if self.min_delta is None else score <= self.best - self.min_delta
        is_best = gains or bool(self.monitor and not trainer.current_epoch)
        self.best = score if gains else self.best
        for pattern, content in self.files(trainer, pl_module).items():
            for name in ("last", "best")[: 1 + is_best] if trainer.is_global_zero else ():
                self.folder.mkdir(parents=True, exist_ok=True)
                torch.save(content, partial := self.folder / f"{pattern.format(name)}.part")
                if name == "best" and not trainer.current_epoch:  # it is an earlier run's
                    set_aside(partial.with_suffix(""))
                partial.replace(partial.with_suffix(""))
        trainer.strategy.barrier()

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
        full: Add the optimizer and the scheduler, and write `_full.pth` twins too.
        epochs_before: Added to `epoch`.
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
        epochs_before: int = 0,
        scores: str | None = None,
        **entries: Any,
    ) -> None:
        super().__init__(folder, monitor, mode, min_delta)
        self.full, self.epochs_before, self.entries = full, epochs_before, entries
        self.scores = scores

    def files(self, trainer: Trainer, pl_module: Any) -> dict[str, Any]:
        content = {
            "model_state_dict": weights_of(pl_module.model),
            "epoch": self.epochs_before + trainer.current_epoch + 1,
            "valid_metrics": scores_of(trainer, str(self.monitor).partition("/")[0]),
            **self.entries,
        }
        if self.scores:
            content["epoch_metrics"] = self.epoch_metrics(trainer)
        if not self.full:
            return {"{}.pth": content}
        parts: dict[str, Any] = {"criterion": getattr(pl_module, "criterion", None)}
        for name in ("optimizer", "scheduler"):
            given = getattr(pl_module, f"given_{name}", None)
            members = given if isinstance(given, dict) else {}
            parts |= {name: given, **{f"{name}_{key}": one for key, one in members.items()}}
        having = ((name, part) for name, part in parts.items() if hasattr(part, "state_dict"))
        content |= {f"{name}_state_dict": part.state_dict() for name, part in having}
        return {"{}.pth": content, "{}_full.pth": content}

    def epoch_metrics(self, trainer: Trainer) -> dict[str, Any]:
        logged = {name: one for name, one in trainer.callback_metrics.items() if "/" in name}
        if self.scores == "flat":
            return {name.replace("/", "_", 1): float(one) for name, one in logged.items()}
        loaders = (name.partition("/")[0] for name in logged)
        return {loader: scores_of(trainer, loader) for loader in loaders}
