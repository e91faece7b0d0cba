import probe
import torch
from catalyst import dl, utils
from catalyst.contrib.nn import BCEDiceLoss
from history import History
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def strokes(start, stop):
    """Images with two masks each: the dark core and the faint rim."""
    images = probe.digits(start, stop).tensors[0].view(-1, 1, 8, 8)
    core = images > 0.7
    rim = (images > 0) & ~core
    return TensorDataset(images, torch.cat([core, rim], dim=1).float())


def network():
    return nn.Sequential(nn.Conv2d(1, 6, 3, padding=1), nn.Tanh(), nn.Conv2d(6, 2, 1))


utils.set_global_seed(2)
model = network()
runner = dl.SupervisedRunner(input_key="image", input_target_key="mask")
runner.train(
    model=model,
    criterion=BCEDiceLoss(bce_weight=0.7, dice_weight=0.3),
    optimizer=torch.optim.Adam(model.parameters(), lr=0.08),
    loaders={
        "train": DataLoader(strokes(0, 150), batch_size=32, shuffle=True),
        "valid": DataLoader(strokes(150, 200), batch_size=32),
    },
    callbacks={
        "loss": dl.CriterionCallback(input_key="mask"),
        "dice": dl.DiceCallback(input_key="mask", per_class=True, class_args=["_core", "_rim"]),
        "iou": dl.IouCallback(input_key="mask", threshold=0.5),
        "history": History(),
    },
    logdir="logs/segment",
    num_epochs=2,
    main_metric="dice",
    minimize_metric=False,
)

collector = dl.InferCallback()
runner.infer(
    model=network(),
    loaders={"infer": DataLoader(strokes(200, 240), batch_size=32)},
    callbacks=[collector],
    resume="logs/segment/checkpoints/best.pth",
)
logits = torch.from_numpy(collector.predictions["logits"])
probe.record("inferred", [list(logits.shape), probe.fingerprint(logits)])
