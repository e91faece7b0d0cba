import csv
from pathlib import Path

import probe
import torch
from catalyst import dl, metrics
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader


class ManualRunner(dl.Runner):
    def on_loader_start(self, runner):
        super().on_loader_start(runner)
        self.meters = {
            name: metrics.AdditiveMetric(compute_on_call=False) for name in ("loss", "top1", "top3")
        }

    def handle_batch(self, batch):
        features, targets = batch
        logits = self.model(features)
        loss = F.cross_entropy(logits, targets)
        top1, top3 = metrics.accuracy(logits, targets, topk=(1, 3))
        self.batch = {"logits": logits, "targets": targets}
        self.batch_metrics.update(loss=loss, top1=top1, top3=top3, unmetered=loss * 2)
        for name, meter in self.meters.items():
            meter.update(self.batch_metrics[name].item(), self.batch_size)

        if self.is_train_loader:
            self.engine.backward(loss)
            self.engine.clip_grad_norm_(self.model.parameters(), 0.6)
            self.optimizer.step()
            self.optimizer.zero_grad()

    def on_loader_end(self, runner):
        for name, meter in self.meters.items():
            (
                self.loader_metrics[name],
                self.loader_metrics[f"{name}_spread"],
            ) = meter.compute()
        super().on_loader_end(runner)

    def predict_batch(self, batch):
        """Averages with a randomly jittered copy, so that the seed matters."""
        features = batch[0].to(self.engine.device)
        jitter = 0.1 * torch.randn_like(features)
        return (self.model(features) + self.model(features + jitter)) / 2


def make_model():
    return nn.Sequential(nn.Linear(64, 24), nn.Tanh(), nn.Dropout(0.2), nn.Linear(24, 10))


def record_predictions(label, batches):
    probe.record(label, [[batch.requires_grad, batch[:, 0]] for batch in batches])


torch.manual_seed(9)
model = make_model()
runner = ManualRunner()
runner.train(
    model=model,
    optimizer=torch.optim.SGD(model.parameters(), lr=0.3, momentum=0.7),
    loaders={
        "train": DataLoader(probe.digits(0, 200), batch_size=32, shuffle=True),
        "valid": DataLoader(probe.digits(200, 290), batch_size=32),
    },
    num_epochs=3,
    logdir="logs",
    valid_loader="valid",
    valid_metric="top3",
    minimize_valid_metric=False,
)
probe.record("metrics", runner.experiment_metrics)
probe.record("loader metric names", sorted(runner.loader_metrics))
probe.record("weights", probe.fingerprint(model))

engine = runner.engine
probe.record(
    "engine",
    {
        "device": engine.device.type,
        "is_ddp": engine.is_ddp,
        "is_main_process": engine.is_main_process,
        "process": [engine.process_index, engine.num_processes],
        "unwraps": engine.unwrap_model(runner.model) is model,
        "reduced": engine.mean_reduce_ddp_metrics({"value": 1.5}),
    },
)
for folder in ("checkpoints", "csv_logger", "tensorboard"):
    probe.record(folder, sorted(path.name for path in Path("logs", folder).iterdir()))
header, *rows = csv.reader(Path("logs/csv_logger/valid.csv").read_text().splitlines())
probe.record("valid.csv", [header, *([float(cell) for cell in row] for row in rows)])

holdout = DataLoader(probe.digits(300, 314), batch_size=6, shuffle=True)
record_predictions("predictions", runner.predict_loader(loader=holdout))
record_predictions(
    "predictions from a file",
    ManualRunner().predict_loader(
        loader=holdout,
        model=make_model(),
        resume="logs/checkpoints/model.last.pth",
        seed=1,
    ),
)

result = runner.evaluate_loader(
    holdout, callbacks=[dl.AccuracyCallback("logits", "targets", topk=(2,))]
)
probe.record("evaluation", result)
probe.record("weights after evaluation", probe.fingerprint(model))
