import probe
import torch
from catalyst import dl, utils
from catalyst.contrib.nn import BCEDiceLoss, OneCycleLRWithWarmup
from history import History
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def strokes(start, stop):
    """Images with two masks each: the dark core and the faint rim."""
    images = probe.digits(start, stop).tensors[0].view(-1, 1, 8, 8)
    core = images > 0.7
    rim = (images > 0) & ~core
    return TensorDataset(images, torch.cat([core, rim], dim=1).float())


utils.set_global_seed(0)
model = nn.Sequential(
    nn.Conv2d(1, 6, 3, padding=1),
    nn.Tanh(),
    nn.Dropout2d(0.1),
    nn.Conv2d(6, 2, 1),
)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
loaders = {
    "train": DataLoader(strokes(0, 150), batch_size=32, shuffle=True),
    "valid": DataLoader(strokes(150, 200), batch_size=32),
}

runner = dl.SupervisedRunner()
runner.train(
    model=model,
    criterion=BCEDiceLoss(),
    optimizer=optimizer,
    scheduler=OneCycleLRWithWarmup(optimizer, num_steps=4, lr_range=(0.06, 0.005), warmup_steps=2),
    loaders=loaders,
    callbacks=[dl.DiceCallback(), dl.IouCallback(), History()],
    logdir="logs",
    num_epochs=3,
    main_metric="dice",
    minimize_metric=False,
    state_kwargs={"fold": 2},
)

probe.record("state", [runner.state.fold, runner.state.best_valid_metrics])
probe.record("tensorboard", probe.scalars("logs"))
outputs = runner.predict_loader(loader=loaders["valid"])
probe.record("logits", [probe.fingerprint(each) for each in outputs])
