from collections import OrderedDict

import probe
import torch
from catalyst.dl import SupervisedRunner
from catalyst.dl.callbacks import (
    AccuracyCallback,
    AUCCallback,
    DiceCallback,
    F1ScoreCallback,
    InferCallback,
    IouCallback,
)
from catalyst.utils import set_global_seed
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from history import History

TRAITS = ["odd", "large", "triple"]


def traits(start, stop, shuffle=False):
    pixels, digit = probe.digits(start, stop).tensors
    targets = torch.stack([digit % 2 == 1, digit > 4, digit % 3 == 0], dim=1)
    rows = TensorDataset(pixels, targets.float())
    return DataLoader(rows, batch_size=32, shuffle=shuffle)


set_global_seed(1)
model = nn.Sequential(nn.Linear(64, 16), nn.Tanh(), nn.Dropout(0.2), nn.Linear(16, 3))
runner = SupervisedRunner()
runner.train(
    model=model,
    criterion=nn.BCEWithLogitsLoss(),
    optimizer=torch.optim.Adam(model.parameters(), 0.02, weight_decay=0.05),
    loaders=OrderedDict(train=traits(0, 200, True), valid=traits(200, 270)),
    callbacks=[
        History(),
        AccuracyCallback(threshold=0.5, activation="Sigmoid"),
        DiceCallback(),
        DiceCallback(prefix="hard_dice", threshold=0.5),
        IouCallback(threshold=0.4),
        F1ScoreCallback(beta=2.0),
        AUCCallback(class_names=TRAITS),
    ],
    logdir="traits",
    num_epochs=3,
    main_metric="auc/_mean",
    minimize_metric=False,
)
probe.record("weights", probe.fingerprint(model))
probe.record("checkpoints", probe.checkpoints("traits/checkpoints"))

collector = InferCallback()
runner.infer(
    model=model,
    loaders=OrderedDict(test=traits(270, 310)),
    callbacks=[collector, DiceCallback(), History()],
)
probe.record("predictions", collector.predictions["logits"][::8])
probe.record("left in training mode", model.training)
