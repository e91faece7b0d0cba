from collections import OrderedDict

import numpy as np
import probe
import torch
from catalyst.dl import AccuracyCallback, MapKCallback, SupervisedRunner
from torch import nn
from torch.utils.data import DataLoader

from history import History


def build():
    return nn.Sequential(nn.Linear(64, 16), nn.Tanh(), nn.Dropout(0.2), nn.Linear(16, 10))


def train(logdir, num_epochs):
    runner.train(
        model=model,
        criterion=nn.CrossEntropyLoss(),
        optimizer=optimizer,
        scheduler=scheduler,
        loaders=loaders,
        callbacks=[
            AccuracyCallback(num_classes=10),
            MapKCallback(map_args=[3]),
            History(),
        ],
        logdir=logdir,
        num_epochs=num_epochs,
    )
    probe.record(logdir, probe.checkpoints(f"{logdir}/checkpoints")["names"])


torch.manual_seed(2)
model = build()
optimizer = torch.optim.SGD(model.parameters(), lr=0.3, momentum=0.5)
scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: 0.7**n)
loaders = OrderedDict(
    train=DataLoader(probe.digits(0, 200), batch_size=32, shuffle=True),
    valid=DataLoader(probe.digits(200, 270), batch_size=32),
)

runner = SupervisedRunner(input_key="pixels")
train("first", num_epochs=2)
train("second", num_epochs=2)
probe.record("final", runner.state.metrics.valid_values)

test = DataLoader(probe.digits(270, 310), batch_size=16)
latest = runner.predict_loader(model, test)
probe.record("array", [isinstance(latest, np.ndarray), latest.shape])
probe.record("latest", latest[-1])

earlier = runner.predict_loader(build(), test, resume="first/checkpoints/best.pth")
probe.record("earlier", earlier[-1])
probe.record("one batch", runner.predict_batch(test.dataset[39:]))
