import probe
import torch
from catalyst import dl
from torch import nn
from torch.utils.data import DataLoader, random_split


class MemoryLogger(dl.ILogger):
    def __init__(self):
        super().__init__(log_batch_metrics=True, log_epoch_metrics=True)
        self.calls = []

    def log_hparams(self, hparams, runner=None):
        self.calls.append(["hparams", sorted(hparams)])

    def log_metrics(self, metrics, scope, runner):
        self.calls.append([scope, runner.sample_step, sorted(metrics)])

    def close_log(self):
        self.calls.append(["close"])


class HeadNorm(dl.Callback):
    """Adds one metric to the epoch as a whole."""

    def __init__(self):
        super().__init__(order=dl.CallbackOrder.Metric)

    def on_epoch_end(self, runner):
        weight = runner.model[-1].weight.detach()
        runner.epoch_metrics["_epoch_"]["head_norm"] = float(weight.norm())


class Experiment(dl.IRunner):
    def __init__(self, logdir):
        super().__init__()
        self.logdir = logdir
        self.memory = MemoryLogger()

    @property
    def seed(self):
        return 21

    @property
    def num_epochs(self):
        return 3

    @property
    def hparams(self):
        return {"width": 20, "optimizer": {"lr": 0.01}}

    def get_engine(self):
        return dl.CPUEngine()

    def get_loggers(self):
        return {
            "console": dl.ConsoleLogger(),
            "csv": dl.CSVLogger(logdir=f"{self.logdir}/tables"),
            "tensorboard": dl.TensorboardLogger(
                logdir=self.logdir,
                use_logdir_postfix=True,
                log_batch_metrics=True,
            ),
            "memory": self.memory,
        }

    def get_loaders(self):
        train, valid = random_split(probe.digits(0, 220), [150, 70])
        return {
            "train": DataLoader(train, batch_size=40, shuffle=True),
            "valid": DataLoader(valid, batch_size=40),
        }

    def get_model(self):
        width = self.hparams["width"]
        return nn.Sequential(
            nn.Linear(64, width),
            nn.Tanh(),
            nn.Dropout(0.2),
            nn.Linear(width, 10),
        )

    def get_criterion(self):
        return nn.CrossEntropyLoss()

    def get_optimizer(self, model):
        return torch.optim.AdamW(model.parameters(), **self.hparams["optimizer"])

    def get_scheduler(self, optimizer):
        return torch.optim.lr_scheduler.ExponentialLR(optimizer, gamma=0.7)

    def get_callbacks(self):
        return {
            "scheduler": dl.SchedulerCallback(),
            "optimizer": dl.OptimizerCallback(metric_key="loss"),
            "backward": dl.BackwardCallback(metric_key="loss"),
            "criterion": dl.CriterionCallback("logits", "targets", "loss"),
            "accuracy": dl.AccuracyCallback("logits", "targets", log_on_batch=False),
            "head_norm": HeadNorm(),
        }

    def handle_batch(self, batch):
        features, targets = batch
        self.batch = {"logits": self.model(features), "targets": targets}


runner = Experiment("logs").run()
probe.record("callbacks", list(runner.callbacks))
probe.record("metrics", runner.experiment_metrics)
probe.record("logger calls", runner.memory.calls)
probe.record("weights", probe.fingerprint(runner.model))
