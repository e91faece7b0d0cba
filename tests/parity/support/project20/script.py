import probe
import torch
from catalyst import dl, utils
from src.parts import RELEASE, History, Net
from torch.optim.lr_scheduler import ReduceLROnPlateau, StepLR
from torch.utils.data import DataLoader

utils.set_global_seed(3)
runner, model = dl.SupervisedRunner(), Net()
loaders = {
    "train": DataLoader(probe.digits(0, 110), 24, shuffle=True),
    "valid": DataLoader(probe.digits(110, 160), 16),
}


def train(logdir, *callbacks, schedule=lambda it: StepLR(it, 1, 0.5), **arguments):
    """The same runner each time, since its counters and so its seeds may carry over."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3, momentum=0.5, weight_decay=0.05)
    runner.train(
        model=model,
        criterion=torch.nn.CrossEntropyLoss(),
        optimizer=optimizer,
        scheduler=schedule(optimizer),
        loaders=loaders,
        logdir=logdir,
        callbacks=[*callbacks, History()],
        **{"num_epochs": 2, **arguments},
    )


train("first", dl.OptimizerCallback(accumulation_steps=2))
train("resumed", resume="first/checkpoints/last_full.pth", num_epochs=3)
train("checked", dl.MixupCallback(alpha=0.4), check=True, num_epochs=4)
train(
    "plateau",
    dl.EarlyStoppingCallback(patience=2, min_delta=10),
    schedule=lambda it: ReduceLROnPlateau(it, patience=0, threshold=0.9),
    num_epochs=4,
)
train("iterations", dl.IterationCheckpointCallback(period=4), dl.CheckpointCallback())
probe.record("iterations", probe.checkpoints("iterations/checkpoints")["names"])

if RELEASE >= (20, 6):
    train("periodic", dl.PeriodicLoaderCallback(valid=2), num_epochs=3)
if RELEASE >= (20, 7):
    extra = dl.CriterionCallback(prefix="extra")
    gated = dl.ControlFlowCallback(extra, filter_fn=lambda stage, epoch, loader: epoch == 2)
    train("overfit", dl.CriterionCallback(), gated, overfit=True)

try:
    train("finder", dl.LRFinder(final_lr=1.0, num_steps=3))
except NotImplementedError:
    probe.record("finder", probe.fingerprint(model))

predictions = runner.predict_loader(model=model.train(), loader=loaders["valid"])
if RELEASE >= (20, 4, 2):
    predictions = torch.cat([batch["logits"] for batch in predictions])
probe.record("predictions", probe.fingerprint(torch.as_tensor(predictions)))
