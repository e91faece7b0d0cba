import probe
import torch
from catalyst import dl
from catalyst.contrib.schedulers import OneCycleLRWithWarmup
from torch import nn
from torch.optim.lr_scheduler import OneCycleLR
from torch.utils.data import DataLoader

EPOCHS = 3
BATCHES = 7


class StepLog(dl.Callback):
    """Notes the rate after each training batch and whether weights moved."""

    def __init__(self):
        super().__init__(order=dl.CallbackOrder.External)
        self.rows = []

    def on_batch_start(self, runner):
        self.bias = runner.model[-1].bias.detach().clone()

    def on_batch_end(self, runner):
        if runner.is_train_loader:
            moved = not torch.equal(self.bias, runner.model[-1].bias)
            metrics = runner.batch_metrics
            self.rows.append([moved, metrics["lr"], metrics["momentum"]])


def train(label, make_scheduler, mode, accumulation_steps):
    torch.manual_seed(4)
    model = nn.Sequential(nn.Linear(64, 24), nn.Tanh(), nn.Dropout(0.2), nn.Linear(24, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    log = StepLog()
    runner = dl.SupervisedRunner()
    runner.train(
        model=model,
        criterion=nn.CrossEntropyLoss(),
        optimizer=optimizer,
        scheduler=make_scheduler(optimizer),
        loaders={
            "train": DataLoader(probe.digits(0, 200), batch_size=30, shuffle=True),
            "valid": DataLoader(probe.digits(200, 280), batch_size=30),
        },
        callbacks=[
            dl.OptimizerCallback("loss", accumulation_steps=accumulation_steps),
            dl.SchedulerCallback(mode=mode),
            log,
        ],
        num_epochs=EPOCHS,
    )
    probe.record(f"{label} steps", log.rows)
    probe.record(f"{label} metrics", runner.experiment_metrics)
    probe.record(f"{label} epoch-level names", list(runner.epoch_metrics["_epoch_"]))
    probe.record(f"{label} weights", probe.fingerprint(model))


train(
    "torch",
    lambda optimizer: OneCycleLR(optimizer, max_lr=0.2, total_steps=EPOCHS * BATCHES + 1),
    mode="batch",
    accumulation_steps=4,
)
# Catalyst's own scheduler is stepped per batch without being asked.
train(
    "contrib",
    lambda optimizer: OneCycleLRWithWarmup(
        optimizer,
        num_steps=12,
        lr_range=(0.2, 0.01),
        warmup_steps=2,
        momentum_range=(0.7, 0.9),
    ),
    mode=None,
    accumulation_steps=2,
)
