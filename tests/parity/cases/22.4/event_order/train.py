import random

import numpy as np
import probe
import torch
from catalyst import dl
from torch import nn
from torch.utils.data import DataLoader

calls = []


def draws():
    return [random.random(), np.random.rand(), float(torch.rand(()))]


class Named(dl.Callback):
    """Appends its name to the list of calls."""

    def __init__(self, name, order):
        super().__init__(order=order)
        self.name = name

    def on_experiment_start(self, runner):
        calls.append(f"{self.name}.experiment_start")

    def on_epoch_start(self, runner):
        calls.append(f"{self.name}.epoch_start")

    def on_batch_end(self, runner):
        has_gradient = runner.model[0].weight.grad is not None and bool(
            runner.model[0].weight.grad.any()
        )
        calls.append([self.name, sorted(runner.batch_metrics), has_gradient])

    def on_loader_end(self, runner):
        calls.append(
            [
                self.name,
                sorted(runner.loader_metrics),
                sorted(runner.epoch_metrics),
            ]
        )

    def on_experiment_end(self, runner):
        calls.append(f"{self.name}.experiment_end")

    def on_exception(self, runner):
        calls.append(f"{self.name}.exception {type(runner.exception).__name__}")


class Fields(dl.Callback):
    """Records the public state of the runner."""

    def __init__(self):
        super().__init__(order=dl.CallbackOrder.External)

    def record(self, event, runner, **more):
        steps = [runner.epoch_step, runner.batch_step, runner.sample_step]
        probe.record(event, {"steps": steps, **more})

    def on_experiment_start(self, runner):
        self.record(
            "experiment_start",
            runner,
            loaders=list(runner.loaders),
            num_epochs=runner.num_epochs,
            seed=runner.seed,
            hparams=runner.hparams,
            draws=draws(),
        )

    def on_epoch_start(self, runner):
        self.record(
            "epoch_start",
            runner,
            metrics=list(runner.epoch_metrics),
            draws=draws(),
        )

    def on_loader_start(self, runner):
        self.record(
            "loader_start",
            runner,
            key=runner.loader_key,
            kind=[
                runner.is_train_loader,
                runner.is_valid_loader,
                runner.is_infer_loader,
            ],
            sizes=[
                runner.loader_batch_size,
                runner.loader_batch_len,
                runner.loader_sample_len,
            ],
            training=runner.model.training,
            grad=torch.is_grad_enabled(),
            draws=draws(),
        )

    def on_batch_start(self, runner):
        self.record(
            "batch_start",
            runner,
            loader_steps=[runner.loader_batch_step, runner.loader_sample_step],
            batch_size=runner.batch_size,
            keys=list(runner.batch),
            targets=runner.batch["targets"],
            metrics=list(runner.batch_metrics),
            grad=torch.is_grad_enabled(),
        )

    def on_batch_end(self, runner):
        self.record(
            "batch_end",
            runner,
            keys=list(runner.batch),
            metrics=runner.batch_metrics,
            loss_has_graph=runner.batch_metrics["loss"].requires_grad,
        )

    def on_loader_end(self, runner):
        self.record(
            "loader_end",
            runner,
            metrics=runner.loader_metrics,
            grad=torch.is_grad_enabled(),
            draws=draws(),
        )

    def on_epoch_end(self, runner):
        self.record(
            "epoch_end",
            runner,
            loaders=list(runner.epoch_metrics),
            finished_epochs=list(runner.experiment_metrics),
        )

    def on_experiment_end(self, runner):
        self.record(
            "experiment_end",
            runner,
            finished_epochs=list(runner.experiment_metrics),
            training=runner.model.training,
        )


class Fuse(dl.Callback):
    def __init__(self):
        super().__init__(order=dl.CallbackOrder.Internal)

    def on_batch_start(self, runner):
        raise FloatingPointError


class HookedRunner(dl.SupervisedRunner):
    def on_epoch_start(self, runner):
        super().on_epoch_start(runner)
        calls.append("runner.epoch_start")

    def handle_batch(self, batch):
        super().handle_batch(batch)
        calls.append(f"runner.handle_batch {self.loader_key}")

    def on_batch_end(self, runner):
        calls.append("runner.batch_end")
        super().on_batch_end(runner)

    def on_experiment_end(self, runner):
        calls.append("runner.experiment_end")
        super().on_experiment_end(runner)


def train(callbacks, batch_size, num_epochs):
    calls.clear()
    torch.manual_seed(8)
    model = nn.Sequential(nn.Linear(64, 16), nn.Dropout(0.3), nn.Linear(16, 10))
    HookedRunner().train(
        model=model,
        criterion=nn.CrossEntropyLoss(),
        optimizer=torch.optim.SGD(model.parameters(), lr=0.1),
        loaders={
            "train": DataLoader(probe.digits(0, 20), batch_size=batch_size, shuffle=True),
            "valid": DataLoader(probe.digits(20, 30), batch_size=batch_size),
        },
        callbacks=callbacks,
        num_epochs=num_epochs,
        seed=100,
        hparams={"width": 16},
    )


order = dl.CallbackOrder
names = [
    "Internal",
    "Metric",
    "MetricAggregation",
    "Backward",
    "Optimizer",
    "Scheduler",
    "Checkpoint",
    "External",
]
probe.record("orders", {name: int(getattr(order, name)) for name in names})

train([Fields()], batch_size=8, num_epochs=2)

# Equal orders keep their place in the list, ahead of the default callbacks.
train(
    [
        Named("external", order.external),
        Named("optimizer", order.optimizer),
        Named("metric_b", order.metric),
        Named("metric_a", order.metric),
        Named("backward", order.backward),
    ],
    batch_size=20,
    num_epochs=1,
)
probe.record("calls", calls)

try:
    train([Named("witness", order.external), Fuse()], batch_size=20, num_epochs=1)
except FloatingPointError:
    probe.record("calls until the exception", calls)
