from collections import OrderedDict

import probe
import torch
from catalyst import dl, utils
from catalyst.contrib.nn import FocalLossMultiClass, Lookahead, RAdam
from history import History
from torch import nn
from torch.utils.data import DataLoader


def loader(start, stop, shuffle=False, mislabel=False):
    """The digits 0, 1 and 2, optionally with every sixth label wrong."""
    rows = [row for row in probe.digits(start, stop) if row[1] < 3]
    samples = []
    for index, (features, label) in enumerate(rows):
        if mislabel and index % 6 == 0:
            label = (label + 1) % 3
        one_hot = nn.functional.one_hot(label, 3).float()
        samples.append({"features": features, "targets": label, "one_hot": one_hot})
    return DataLoader(samples, batch_size=16, shuffle=shuffle)


utils.set_global_seed(1)
model = nn.Sequential(nn.Linear(64, 16), nn.Tanh(), nn.Dropout(0.2), nn.Linear(16, 3))
optimizer = Lookahead(RAdam(model.parameters(), lr=0.1, betas=(0.9, 0.99), weight_decay=0.01))
loaders = OrderedDict(
    train=loader(0, 500, shuffle=True),
    valid=loader(500, 680, mislabel=True),
)

runner = dl.SupervisedRunner()
runner.train(
    model=model,
    criterion=FocalLossMultiClass(),
    optimizer=optimizer,
    scheduler=torch.optim.lr_scheduler.StepLR(optimizer, 3, gamma=0.5),
    loaders=loaders,
    callbacks=[
        dl.AccuracyCallback(topk_args=[1, 2]),
        dl.AUCCallback(per_class=True),
        dl.PrecisionRecallF1ScoreCallback(input_key="one_hot", class_names=["zero", "one", "two"]),
        History(),
    ],
    logdir="logs/classify",
    num_epochs=5,
    load_best_on_end=True,
    initial_seed=5,
    verbose=True,
)

probe.record("epoch after loading", runner.epoch)
probe.record("best loss", runner.best_valid_metrics["loss"])
probe.record("weights", probe.fingerprint(model))

batch = next(iter(loaders["valid"]))
probe.record("predict_batch", runner.predict_batch(batch)["logits"][:2])

for resume in (None, "logs/classify/checkpoints/last.pth"):
    outputs = runner.predict_loader(loader=loaders["train"], resume=resume)
    probe.record("predict_loader", [each["logits"][0] for each in outputs])
