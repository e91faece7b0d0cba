import probe
import torch
from catalyst import dl
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def train(label, targets_of, outputs, criterion, callbacks):
    def loader(start, stop, shuffle):
        pixels, digits = probe.digits(start, stop).tensors
        return DataLoader(
            TensorDataset(pixels - 0.3, targets_of(digits)),
            batch_size=32,
            shuffle=shuffle,
        )

    torch.manual_seed(11)
    model = nn.Sequential(nn.Dropout(0.1), nn.Linear(64, outputs))
    runner = dl.SupervisedRunner()
    runner.train(
        model=model,
        criterion=criterion,
        optimizer=torch.optim.SGD(model.parameters(), lr=0.3, momentum=0.5),
        loaders={
            "train": loader(0, 170, True),
            "valid": loader(200, 275, False),
        },
        callbacks=callbacks,
        num_epochs=2,
    )
    probe.record(f"{label} metrics", runner.experiment_metrics)
    probe.record(f"{label} names", sorted(runner.loader_metrics))
    probe.record(f"{label} last batch", runner.batch_metrics)


def traits(digits):
    """Even, large, looped. A 1 or a 3 has none of them."""
    looped = torch.isin(digits, torch.tensor([0, 6, 8, 9]))
    return torch.stack([digits % 2 == 0, digits > 4, looped], dim=1).float()


def neighbours(digits):
    """The items relevant to a digit: itself and those next to it."""
    return ((torch.arange(10) - digits[:, None]).abs() <= 1).float()


train(
    "multiclass",
    lambda digits: digits % 4,
    4,
    nn.CrossEntropyLoss(),
    [
        dl.AccuracyCallback("logits", "targets", num_classes=4),
        dl.PrecisionRecallF1SupportCallback(
            "logits", "targets", num_classes=4, compute_per_class_metrics=True
        ),
        dl.AUCCallback("logits", "targets"),
    ],
)
train(
    "multilabel",
    traits,
    3,
    nn.BCEWithLogitsLoss(),
    [
        dl.BatchTransformCallback(
            torch.sigmoid,
            "on_batch_end",
            input_key="logits",
            output_key="scores",
        ),
        dl.BatchTransformCallback(
            lambda scores: (scores > 0.45).long(),
            "on_batch_end",
            input_key="scores",
            output_key="decisions",
        ),
        dl.MultilabelAccuracyCallback("scores", "targets", threshold=0.45, prefix="trait_"),
        dl.MultilabelPrecisionRecallF1SupportCallback("decisions", "targets", num_classes=3),
        dl.AUCCallback("scores", "targets", compute_per_class_metrics=True),
    ],
)
train(
    "ranking",
    neighbours,
    10,
    nn.BCEWithLogitsLoss(),
    [
        dl.HitrateCallback("logits", "targets", topk=(1, 4)),
        dl.MRRCallback("logits", "targets", topk=(1, 4)),
        dl.MAPCallback("logits", "targets", topk=(1, 4)),
        dl.NDCGCallback("logits", "targets", topk=(4,), suffix="_items"),
    ],
)
