"""The best few epochs as numbered `.pth` files, with the JSON file that ranks them."""

import copy
import json
import math
from typing import Any

from lightning.pytorch import Trainer

from .results import PthCheckpoints, PthWeights, scores_of, states_of, unwrapped


class Numbered(PthWeights):
    """Keeps the `keep` best epochs; without a monitor, the latest."""

    def __init__(self, *args: Any, keep: int = 1, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.keep = keep
        self.kept: list[dict[str, Any]] = []

    def name_of(self, trainer: Trainer) -> str:
        raise NotImplementedError

    def ranking(self, latest: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """The name and the content of the JSON file."""
        raise NotImplementedError

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        name, measured = self.name_of(trainer), trainer.callback_metrics
        score = measured.get(self.monitor, math.nan) if self.monitor else trainer.current_epoch + 1
        loaders = dict.fromkeys(key.partition("/")[0] for key in measured if "/" in key)
        latest = {"name": name, "score": float(score)}
        latest["metrics"] = {loader: scores_of(trainer, loader) for loader in loaders}
        self.kept = sorted([*self.kept, latest], key=self.badness)
        super().on_train_epoch_end(trainer, pl_module)
        dropped, self.kept = self.kept[self.keep :], self.kept[: self.keep]
        if trainer.is_global_zero:
            for pattern, content in self.files(trainer, pl_module).items():
                self.save(content, pattern.format(name))
                for entry in dropped:
                    (self.folder / pattern.format(entry["name"])).unlink(missing_ok=True)
            file, ranking = self.ranking(latest)
            (self.folder / file).write_text(json.dumps(ranking, indent=2), encoding="utf-8")
        trainer.strategy.barrier()

    def badness(self, entry: dict[str, Any]) -> float:
        score = entry["score"] * (self.sign if self.monitor else -1)
        return math.inf if math.isnan(score) else score

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "kept": self.kept}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.kept = state_dict["kept"]


class NumberedWeights(Numbered):
    """Writes `model.0004.pth` and `model.storage.json`, beside the best and the last."""

    prefix = "model"

    def name_of(self, trainer: Trainer) -> str:
        return f"{trainer.current_epoch + 1:04d}"

    def ranking(self, latest: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        paths = (f"{self.folder}/{self.prefix}.{entry['name']}.pth" for entry in self.kept)
        scores = (entry["score"] for entry in self.kept)
        storage = [{"logpath": a, "metric": b} for a, b in zip(paths, scores, strict=True)]
        ranking = {"logdir": str(self.folder), "topk": self.keep, **self.rule(), "storage": storage}
        if self.monitor and self.best < self.badness(self.kept[0]):
            ranking["earlier_best"] = self.sign * self.best
        return f"{self.prefix}.storage.json", ranking

    def rule(self) -> dict[str, Any]:
        loader, metric = self.monitor.split("/", 1) if self.monitor else (None, None)
        minimize = bool(self.monitor) and self.sign > 0
        return {"loader_key": loader, "metric_key": metric, "minimize": minimize}

    def earlier_best(self) -> float | None:
        best, file = (self.folder / f"{self.prefix}.{end}" for end in ("best.pth", "storage.json"))
        ranking = json.loads(file.read_bytes()) if best.exists() and file.exists() else {}
        if not self.rule().items() <= ranking.items():
            return None
        return float(ranking.get("earlier_best", ranking["storage"][0]["metric"]))


class NumberedRunner(NumberedWeights):
    """Writes `runner.0004.pth` and so on, with the optimizer, the scheduler and the counts.

    Args:
        before_scheduler: Save the rates from before the step at the epoch's end.
    """

    prefix = "runner"

    def __init__(self, *args: Any, before_scheduler: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.before_scheduler = before_scheduler

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        if self.before_scheduler:
            self.schedule = copy.deepcopy(pl_module.given_scheduler.state_dict())
            self.groups = pl_module.given_optimizer.state_dict()["param_groups"]

    def files(self, trainer: Trainer, pl_module: Any) -> dict[str, Any]:
        weights = unwrapped(pl_module.model).state_dict()
        content = {"model_state_dict": weights, **states_of(pl_module)}
        if self.before_scheduler:
            content["scheduler_state_dict"] = self.schedule
            content["optimizer_state_dict"]["param_groups"] = self.groups
        counts, ranks = pl_module.run.counts, trainer.world_size
        steps = {
            "epoch_step": trainer.current_epoch + 1,
            "batch_step": counts["stage_batches"] * ranks,
            "sample_step": counts["stage_samples"] * ranks,
        }
        return {"runner.{}.pth": steps | content}


class NumberedCheckpoints(Numbered, PthCheckpoints):
    """Writes `train.4.pth` and `_metrics.json`, beside the best and the last.

    Args:
        first: The number of the first epoch.
    """

    def __init__(self, *args: Any, stage: str = "train", first: int = 1, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.stage, self.first = stage, first
        self.history: list[Any] = []

    def name_of(self, trainer: Trainer) -> str:
        return f"{self.stage}.{self.epoch_of(trainer) - 1 + self.first}"

    def ranking(self, latest: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        loader = str(self.monitor).partition("/")[0]
        kept = {entry["name"]: entry["metrics"].get(loader, {}) for entry in self.kept}
        last = latest["metrics"].get(loader, {})
        self.history.append([str(self.folder / f"{latest['name']}.pth"), latest["score"], last])
        epochs = {f"epoch_{index}": entry for index, entry in enumerate(self.history)}
        best = self.best_file().get("valid_metrics")
        return "_metrics.json", {"best": best, "last": last, **kept, **epochs}


class NumberedByLoader(NumberedCheckpoints):
    """Its `_metrics.json` has the metrics of each loader."""

    def ranking(self, latest: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        def listed(entry: dict[str, Any], key: str = "score") -> dict[str, Any]:
            return {**entry["metrics"], "_score_": entry[key]}

        kept = {entry["name"]: listed(entry) for entry in self.kept}
        return "_metrics.json", {
            "best": listed(self.kept[0], "name"),
            "last": listed(latest),
            **kept,
        }
