"""A W&B run, which has one step for everything."""

import glob
import os
import shutil
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.utilities import rank_zero_only

from bridge.base.extras import require
from bridge.base.files import replacing
from bridge.base.numbers import numeric_items
from bridge.runtime.loggers.trackers.artifacts import as_file


class GrowingStep:
    """Follows a run's counter, but never goes back, nor gives one name a step twice."""

    def __init__(self) -> None:
        self._step = 0
        self._taken: set[str] = set()

    def place(self, names: Collection[str], counter: int) -> int:
        step = max(counter, self._step if self._taken.isdisjoint(names) else self._step + 1)
        if step > self._step:
            self._step, self._taken = step, set()
        self._taken.update(names)
        return step


class OwnStepWandbLogger(WandbLogger):
    """Sets W&B's step. Lightning's logger advances it, so `wandb.log(step=...)` would be late."""

    def __init__(self, run: Any) -> None:
        super().__init__(experiment=run)
        self._steps = GrowingStep()

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        run = self.experiment
        if run.settings.mode == "shared" or run.settings.sync_tensorboard:  # W&B owns the step
            super().log_metrics(metrics, step)
        else:
            run.log(dict(metrics), step=self._steps.place(metrics, max(step or 0, run.step)))


class WandbTracker:
    """A W&B run. Logging after `finish` starts another one with the same options."""

    def __init__(self, **options: Any) -> None:
        self._wandb = require("wandb", "logging to W&B")
        if options.get("dir") is not None:
            # W&B's own process would resolve it against the folder in which it first started.
            options["dir"] = os.path.abspath(options["dir"])
            os.makedirs(options["dir"], exist_ok=True)
        self._options = options
        self._start()

    def _start(self) -> None:
        # Left to start the run, Lightning would set its own project, folder and `resume`.
        run = rank_zero_only(self._wandb.init)(**self._options)
        self._logger = OwnStepWandbLogger(run)
        self._is_open = True

    def _open(self) -> WandbLogger:
        if not self._is_open:
            self._start()
        return self._logger

    @property
    def run(self) -> Any:
        return self._logger.experiment

    @rank_zero_only
    def _log(self, values: Mapping[str, Any], counter: int) -> None:
        if values:
            self._open().log_metrics(values, counter)

    def log_metrics(self, metrics: Mapping[str, Any], counter: int) -> None:
        """Values that are not numbers pass as they are, since W&B also takes tables and media."""
        given = {name: value for name, value in metrics.items() if value is not None}
        self._log({**given, **numeric_items(given)}, counter)

    def log_loader(self, metrics: Mapping[str, Any], scope: str, loader: Any, counter: int) -> None:
        """Under the names `loss_batch/train`, `loss_epoch/valid` and `lr_epoch/_epoch_`."""
        if scope == "epoch":
            metrics, loader = metrics["_epoch_"], "_epoch_"
        period = "batch" if scope == "batch" else "epoch"
        named = {f"{name}_{period}/{loader}": value for name, value in metrics.items()}
        self.log_metrics(named, counter)

    def log_image(self, name: str, image: Any, counter: int) -> None:
        self._log({f"{name}.png": self._wandb.Image(image)}, counter)

    def log_hparams(self, hparams: Mapping[str, Any]) -> None:
        self._open().log_hyperparams(dict(hparams))

    @rank_zero_only
    def log_artifact(self, tag: str, artifact: Any, path: Any, metadata: dict[str, Any]) -> None:
        run = self._open().experiment
        # The misspelling is Catalyst's, and users fetch artifacts by this name.
        bundle = self._wandb.Artifact(f"{run.id}_aritfacts", type="artifact", metadata=metadata)
        with as_file(tag, artifact, path) as file:
            (bundle.add_dir if os.path.isdir(file) else bundle.add_file)(file)
            run.log_artifact(bundle)

    @rank_zero_only
    def save_files(self, files: Iterable[Path], base: Path) -> None:
        """Add copies, under their paths below `base`; W&B's links would follow a later run."""
        for file in files:
            copy = Path(self.run.dir, file.relative_to(base))
            with replacing(copy) as target, file.open("rb") as source:
                shutil.copyfileobj(source, target)
            self.run.save(glob.escape(str(copy)), base_path=self.run.dir, policy="now")

    def commit(self) -> None:
        """Show the current step now; W&B would wait for the next one."""
        self.run.log({}, commit=True)

    def finish(self) -> None:
        if self._is_open:
            self._is_open = False
            self.run.finish()
