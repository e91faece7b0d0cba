import probe
import torch
from catalyst import dl
from torch import nn
from torch.optim.lr_scheduler import ReduceLROnPlateau
from torch.utils.data import DataLoader


def train(label, early_stopping):
    torch.manual_seed(5)
    model = nn.Sequential(nn.Linear(64, 24), nn.Tanh(), nn.Dropout(0.2), nn.Linear(24, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3, momentum=0.5)
    runner = dl.SupervisedRunner()
    runner.train(
        model=model,
        criterion=nn.CrossEntropyLoss(),
        optimizer=optimizer,
        scheduler=ReduceLROnPlateau(
            optimizer,
            factor=0.5,
            patience=0,
            threshold=0.45,
            threshold_mode="abs",
        ),
        loaders={
            "train": DataLoader(probe.digits(0, 240), batch_size=24, shuffle=True),
            "valid": DataLoader(probe.digits(240, 340), batch_size=32),
        },
        callbacks=[dl.AccuracyCallback("logits", "targets"), early_stopping],
        num_epochs=20,
        valid_loader="valid",
        valid_metric="loss",
        minimize_valid_metric=True,
    )
    probe.record(f"{label} epochs", list(runner.experiment_metrics))
    probe.record(f"{label} metrics", runner.experiment_metrics)
    probe.record(f"{label} weights", probe.fingerprint(model))


train(
    "loss",
    dl.EarlyStoppingCallback(
        patience=2,
        loader_key="valid",
        metric_key="loss",
        minimize=True,
        min_delta=0.4,
    ),
)
train(
    "accuracy",
    dl.EarlyStoppingCallback(
        patience=1,
        loader_key="train",
        metric_key="accuracy01",
        minimize=False,
        min_delta=0.15,
    ),
)
