import probe
import torch
from catalyst import dl
from catalyst.contrib.losses import FocalLossMultiClass, HuberLossV0
from torch import nn
from torch.utils.data import DataLoader


def rows(start, stop):
    """Each digit, with the ink in its lower half as a second target."""
    return [
        {
            "top": pixels[:32],
            "bottom": pixels[32:],
            "digit": digit,
            "ink": pixels[32:].sum(0, keepdim=True) / 4 - 2.5,
        }
        for pixels, digit in probe.digits(start, stop)
    ]


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(64, 24), nn.Tanh(), nn.Dropout(0.1))
        self.digit = nn.Linear(24, 10)
        self.ink = nn.Linear(24, 1)

    def forward(self, top, bottom):
        hidden = self.body(torch.cat([top, bottom], dim=1) - 0.3)
        return self.digit(hidden), self.ink(hidden)


def balance(metrics, runner):
    return metrics["loss_ce"] / (metrics["loss_ink"] + runner.epoch_step)


torch.manual_seed(1)
model = TwoHeads()
runner = dl.SupervisedRunner(input_key=["top", "bottom"], output_key=["logits", "ink_estimate"])
runner.train(
    model=model,
    criterion={
        "ce": nn.CrossEntropyLoss(),
        "focal": FocalLossMultiClass(gamma=1.5),
        "huber": HuberLossV0(clip_delta=0.3),
    },
    optimizer=torch.optim.Adam(model.parameters(), lr=0.01, betas=(0.8, 0.99)),
    loaders={
        "train": DataLoader(rows(0, 220), batch_size=32, shuffle=True),
        "valid": DataLoader(rows(220, 300), batch_size=32),
    },
    # Listed before the criteria: only the callback order makes this work.
    callbacks=[
        dl.MetricAggregationCallback(
            metric_key="loss",
            metrics={"loss_ce": 0.7, "loss_focal": 0.3, "loss_ink": 2.0},
            mode="weighted_sum",
        ),
        dl.MetricAggregationCallback(
            metric_key="class_loss",
            metrics=["loss_ce", "loss_focal"],
            mode="mean",
            multiplier=10,
        ),
        dl.MetricAggregationCallback(metric_key="balance", mode=balance, scope="loader"),
        dl.CriterionCallback("logits", "digit", "loss_ce", criterion_key="ce"),
        dl.CriterionCallback("logits", "digit", "focal", criterion_key="focal", prefix="loss_"),
        dl.CriterionCallback("ink_estimate", "ink", "loss", criterion_key="huber", suffix="_ink"),
        dl.R2SquaredCallback(input_key="ink_estimate", target_key="ink"),
    ],
    num_epochs=3,
)

probe.record("metrics", runner.experiment_metrics)
probe.record("loader metric names", sorted(runner.loader_metrics))
probe.record("batch metric names", sorted(runner.batch_metrics))
probe.record("last batch", runner.batch_metrics)
probe.record("weights", probe.fingerprint(model))
