import probe
import torch
from catalyst import dl
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader


def one_hot(targets, classes):
    return F.one_hot(targets, classes).float()


def top_two(logits):
    values = logits.detach().topk(2).values
    return values[:, 0], values[:, 1]


class Budget(dl.Callback):
    """Gives train_a three batches in the second epoch and counts them all."""

    def __init__(self):
        super().__init__(order=dl.CallbackOrder.External)
        self.rows = []

    def on_batch_end(self, runner):
        position = (
            runner.epoch_step,
            runner.loader_key,
            runner.loader_batch_step,
        )
        if position == (2, "train_a", 3):
            runner.need_early_stop = True

    def on_loader_end(self, runner):
        self.rows.append(
            [
                runner.epoch_step,
                runner.loader_key,
                runner.loader_batch_step,
                runner.batch_step,
                runner.model.training,
                sorted(name for name in runner.loader_metrics if "/" not in name),
            ]
        )


torch.manual_seed(7)
model = nn.Sequential(nn.Linear(64, 24), nn.Tanh(), nn.Dropout(0.2), nn.Linear(24, 10))
budget = Budget()

runner = dl.SupervisedRunner()
runner.train(
    model=model,
    criterion=nn.CrossEntropyLoss(),
    optimizer=torch.optim.SGD(model.parameters(), lr=0.2, momentum=0.7),
    loaders={
        "valid": DataLoader(probe.digits(0, 70), batch_size=32, shuffle=True),
        "train_a": DataLoader(probe.digits(100, 250), batch_size=25, shuffle=True),
        "train_b": DataLoader(probe.digits(250, 340), batch_size=20, shuffle=True, drop_last=True),
        "infer": DataLoader(probe.digits(400, 450), batch_size=32),
    },
    callbacks={
        "periods": dl.PeriodicLoaderCallback(
            valid_loader_key="valid",
            valid_metric_key="loss",
            minimize=True,
            valid=2,
            infer=3,
        ),
        "one_hot": dl.BatchTransformCallback(
            transform=one_hot,
            transform_kwargs={"classes": 10},
            scope="on_batch_start",
            input_key="targets",
            output_key="soft_targets",
        ),
        "mixup": dl.ControlFlowCallbackWrapper(
            dl.MixupCallback(keys=["features", "soft_targets"], alpha=0.4),
            ignore_loaders={"train_b": [1, 4]},
        ),
        "top_two": dl.BatchTransformCallback(
            transform=top_two,
            scope="on_batch_end",
            input_key="logits",
            output_key=["first", "second"],
        ),
        "criterion": dl.CriterionCallback("logits", "soft_targets", "loss"),
        "accuracy": dl.ControlFlowCallbackWrapper(
            dl.AccuracyCallback("logits", "targets"),
            loaders=["valid", "infer"],
        ),
        "margin": dl.ControlFlowCallbackWrapper(
            dl.FunctionalMetricCallback(
                "first", "second", metric_fn=F.l1_loss, metric_key="margin"
            ),
            epochs=2,
        ),
        "optimizer": dl.ControlFlowCallbackWrapper(
            dl.OptimizerCallback("loss"),
            filter_fn=lambda epoch, loader: (epoch, loader) != (3, "train_a"),
        ),
        "budget": budget,
    },
    num_epochs=4,
)

probe.record("loaders", budget.rows)
probe.record("metrics", runner.experiment_metrics)
probe.record("weights", probe.fingerprint(model))
