"""What is collected over a loader to be shown or saved, and gives no score."""

import os
from typing import Any

import numpy as np
from lightning.pytorch import Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from torchmetrics import Metric
from torchmetrics.classification import MulticlassConfusionMatrix

from .batches import as_arrays, joined


class ConfusionImage(MulticlassConfusionMatrix):
    """Goes to TensorBoard as an image: a row for each true class, the brighter the more often."""

    def __init__(self, num_classes: int, by_row: bool = False) -> None:
        super().__init__(num_classes, normalize="true" if by_row else None)

    def report(self, loader: str, name: str, trainer: Trainer) -> None:
        counts = self.compute().float()
        cell = max(256 // len(counts), 1)
        image = (counts / counts.max()).repeat_interleave(cell, 0).repeat_interleave(cell, 1)
        for logger in trainer.loggers:
            if isinstance(logger, TensorBoardLogger):
                logger.experiment.add_image(f"{loader}/{name}", image[None], trainer.current_epoch)


class SavedOutputs(Metric):
    """Saves a loader's outputs in `folder`, as `{loader}.{key}.npy`."""

    def __init__(self, folder: str) -> None:
        super().__init__()
        self.folder = folder
        self.batches: list[dict[str, Any]] = []

    def update(self, **outputs: Any) -> None:
        self.batches.append(as_arrays(outputs))

    def compute(self) -> dict[str, Any]:
        return joined(self.batches)

    def report(self, loader: str, name: str, trainer: Trainer) -> None:
        rank = f".rank{trainer.global_rank}" if trainer.world_size > 1 else ""
        os.makedirs(self.folder, exist_ok=True)
        for key, values in self.compute().items():
            np.save(os.path.join(self.folder, f"{loader}.{key}{rank}.npy"), values)
