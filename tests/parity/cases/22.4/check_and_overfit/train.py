import probe
import torch
from catalyst import dl
from torch import nn
from torch.utils.data import DataLoader


class Batches(dl.Callback):
    """Names each batch by its first three labels."""

    def __init__(self):
        super().__init__(order=dl.CallbackOrder.External)
        self.seen = []

    def on_loader_start(self, runner):
        self.seen.append([runner.epoch_step, runner.loader_key])

    def on_batch_end(self, runner):
        labels = runner.batch["targets"][:3].tolist()
        self.seen[-1].append("".join(map(str, labels)))


def train(label, callbacks=(), train_rows=160, **options):
    torch.manual_seed(10)
    model = nn.Sequential(nn.Linear(64, 24), nn.Tanh(), nn.Dropout(0.2), nn.Linear(24, 10))
    batches = Batches()
    runner = dl.SupervisedRunner()
    runner.train(
        model=model,
        criterion=nn.CrossEntropyLoss(),
        optimizer=torch.optim.SGD(model.parameters(), lr=0.2, momentum=0.5),
        loaders={
            "train": DataLoader(probe.digits(0, train_rows), batch_size=20, shuffle=True),
            "valid": DataLoader(probe.digits(200, 300), batch_size=20),
        },
        callbacks=[*callbacks, batches],
        **options,
    )
    probe.record(f"{label} batches", batches.seen)
    probe.record(f"{label} metrics", runner.experiment_metrics)
    probe.record(f"{label} weights", probe.fingerprint(model))


train("check", check=True, timeit=True, num_epochs=5)
# The flag is raised on the last training batch, so validation gets no batch.
train(
    "leak",
    [dl.CheckRunCallback(num_batch_steps=2, num_epoch_steps=2)],
    train_rows=40,
    num_epochs=5,
)
train("overfit", overfit=True, num_epochs=2)
train(
    "partial overfit",
    [dl.BatchOverfitCallback(train=3, valid=0.4)],
    num_epochs=2,
)
