import probe
import torch
from catalyst import dl
from catalyst.contrib.layers import Lambda, ResidualBlock, scSE
from catalyst.contrib.losses import (
    DiceLoss,
    FocalLossBinary,
    IoULoss,
    TrevskyLoss,
)
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def masks(start, stop):
    """Noisy images with two masks each: any ink, and the stroke's core."""
    images = probe.digits(start, stop).tensors[0].view(-1, 1, 8, 8)
    targets = torch.cat([images > 0.1, images > 0.7], dim=1).float()
    return TensorDataset(images + 0.15 * torch.randn_like(images), targets)


class Segmenter(dl.Runner):
    def handle_batch(self, batch):
        images, targets = batch
        logits = self.model(images)
        self.batch = {
            "logits": logits,
            "scores": logits.sigmoid(),
            "masks": targets,
        }


torch.manual_seed(12)
model = nn.Sequential(
    Lambda(lambda images: 2 * images - 1),
    nn.Conv2d(1, 8, 3, padding=1),
    nn.Tanh(),
    ResidualBlock(nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), nn.Dropout2d(0.2))),
    scSE(8, r=2),
    nn.Conv2d(8, 2, 1),
)

runner = Segmenter()
runner.train(
    model=model,
    criterion={
        "dice": DiceLoss(),
        "iou": IoULoss(mode="micro"),
        "trevsky": TrevskyLoss(alpha=0.3, mode="weighted", weights=[0.25, 0.75]),
        "focal": FocalLossBinary(),
    },
    optimizer=torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.5),
    loaders={
        "train": DataLoader(masks(0, 140), batch_size=32, shuffle=True),
        "valid": DataLoader(masks(200, 270), batch_size=32),
    },
    callbacks=[
        dl.CriterionCallback("scores", "masks", "loss_dice", criterion_key="dice"),
        dl.CriterionCallback("scores", "masks", "loss_iou", criterion_key="iou"),
        dl.CriterionCallback("scores", "masks", "loss_trevsky", criterion_key="trevsky"),
        dl.CriterionCallback("logits", "masks", "loss_focal", criterion_key="focal"),
        dl.MetricAggregationCallback(
            "loss",
            metrics=["loss_dice", "loss_iou", "loss_trevsky", "loss_focal"],
            mode="sum",
        ),
        dl.BackwardCallback("loss"),
        dl.OptimizerCallback("loss"),
        dl.IOUCallback(
            "scores",
            "masks",
            class_names=["ink", "core"],
            compute_per_class_metrics=True,
        ),
        dl.DiceCallback("scores", "masks", threshold=0.65, weights=[0.2, 0.8]),
        dl.TrevskyCallback("scores", "masks", alpha=0.2),
    ],
    num_epochs=3,
)

probe.record("metrics", runner.experiment_metrics)
probe.record("names", sorted(runner.loader_metrics))
probe.record("last batch", runner.batch_metrics)
probe.record("weights", probe.fingerprint(model))
