"""The same training in each framework: SGD, loss and accuracy, a logdir and no progress bar."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader

from benchmarks.models import CLASSES, Batches

RATE = 0.01


@dataclass
class Job:
    model: nn.Module
    train: Batches | DataLoader
    valid: Batches | DataLoader
    epochs: int
    logdir: str
    device: str


def plain(job: Job) -> None:
    model = job.model.to(job.device)
    optimizer = torch.optim.SGD(model.parameters(), RATE)
    for _ in range(job.epochs):
        losses = hits = 0.0
        for batch in job.train:
            inputs, targets = batch if job.device == "cpu" else (it.to(job.device) for it in batch)
            logits = model(inputs)
            loss = cross_entropy(logits, targets)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            losses += loss.item()
            hits += (logits.argmax(1) == targets).float().mean().item()


def catalyst(job: Job) -> None:
    """Runs on whatever `import catalyst` gives: a real release, or bridge."""
    import catalyst as package
    from catalyst import dl

    arguments: dict[str, Any] = {"callbacks": [], "valid_loader": "valid"}
    generation, loaders = int(package.__version__[:2]), {"train": job.train, "valid": job.valid}
    if generation == 21:
        loaders |= {k: it.as_data_loader() for k, it in loaders.items() if isinstance(it, Batches)}
    if generation > 20:
        arguments |= {"valid_metric": "loss", "minimize_valid_metric": True}
        arguments["callbacks"].append(dl.AccuracyCallback("logits", "targets"))
    else:
        arguments["callbacks"].append(dl.AccuracyCallback())
    dl.SupervisedRunner().train(
        model=job.model,
        criterion=nn.CrossEntropyLoss(),
        optimizer=torch.optim.SGD(job.model.parameters(), RATE),
        loaders=loaders,
        num_epochs=job.epochs,
        logdir=job.logdir,
        **arguments,
    )


def lightning_port(job: Job) -> None:
    """As Lightning's own tutorial has it: `self.log` and torchmetrics on each step."""
    from lightning.pytorch import LightningModule, Trainer
    from torchmetrics.classification import MulticlassAccuracy

    class Port(LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.model, self.accuracy = job.model, MulticlassAccuracy(CLASSES, average="micro")

        def training_step(self, batch: Any) -> Any:
            logits = self.model(batch[0])
            loss = cross_entropy(logits, batch[1])
            self.accuracy(logits, batch[1])
            self.log("loss", loss, on_step=True, on_epoch=True)
            self.log("accuracy", self.accuracy, on_step=True, on_epoch=True)
            return loss

        def configure_optimizers(self) -> Any:
            return torch.optim.SGD(self.parameters(), RATE)

    Trainer(default_root_dir=job.logdir, **_quiet(job)).fit(Port(), job.train)


def lightning_bare(job: Job) -> None:
    """Manual optimisation, and no logging."""
    from lightning.pytorch import LightningModule, Trainer

    class Bare(LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.model, self.automatic_optimization = job.model, False

        def training_step(self, batch: Any) -> None:
            optimizer: Any = self.optimizers()
            self.manual_backward(cross_entropy(self.model(batch[0]), batch[1]))
            optimizer.step()
            optimizer.zero_grad()

        def configure_optimizers(self) -> Any:
            return torch.optim.SGD(self.parameters(), RATE)

    Trainer(logger=False, enable_checkpointing=False, **_quiet(job)).fit(Bare(), job.train)


def lightning_ddp(job: Job) -> None:
    """Automatic optimisation on two ranks under the stock strategy, and no logging."""
    from lightning.pytorch import LightningModule, Trainer

    class Plain(LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.model = job.model

        def training_step(self, batch: Any) -> Any:
            return cross_entropy(self.model(batch[0]), batch[1])

        def configure_optimizers(self) -> Any:
            return torch.optim.SGD(self.parameters(), RATE)

    options: dict[str, Any] = _quiet(job) | {"devices": 2, "strategy": "ddp"}
    Trainer(logger=False, enable_checkpointing=False, **options).fit(Plain(), job.train)


def _quiet(job: Job) -> dict[str, Any]:
    shown = {"enable_progress_bar": False, "enable_model_summary": False}
    return {"max_epochs": job.epochs, "accelerator": job.device, "devices": 1, **shown}
