"""What is collected over a loader to be shown or saved, and gives no score."""

import os

import numpy as np
import torch
from lightning.pytorch import Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.classification import MulticlassConfusionMatrix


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
        self.batches: list[dict[str, Tensor]] = []

    def update(self, **outputs: Tensor) -> None:
        self.batches.append({key: values.cpu() for key, values in outputs.items()})

    def compute(self) -> dict[str, Tensor]:
        return {key: torch.cat([batch[key] for batch in self.batches]) for key in self.batches[0]}

    def report(self, loader: str, name: str, trainer: Trainer) -> None:
        rank = f".rank{trainer.global_rank}" if trainer.world_size > 1 else ""
        os.makedirs(self.folder, exist_ok=True)
        for key, values in self.compute().items():
            np.save(os.path.join(self.folder, f"{loader}.{key}{rank}.npy"), values.numpy())
