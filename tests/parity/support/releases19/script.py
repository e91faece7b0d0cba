"""The notebook API: `run -m releases19.script`."""

from collections import OrderedDict

import probe
import torch
from catalyst import dl, utils
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from releases19 import since
from releases19.project import Decay, Halved, Net, Watcher, names_of
from releases19.report import report


def loaders():
    def images(start, stop):
        features, labels = probe.digits(start, stop).tensors
        return TensorDataset(features.view(-1, 1, 8, 8), labels)

    train = DataLoader(images(0, 72), batch_size=12, shuffle=True)
    return OrderedDict(train=train, valid=DataLoader(images(100, 120), batch_size=12))


def train(label, callbacks, runner=None, **more):
    utils.set_global_seed(7)
    runner, model = runner or dl.SupervisedRunner(), Net()
    groups = [{"params": model[1].parameters()}, {"params": model[4].parameters(), "lr": 0.1}]
    optimizer = torch.optim.SGD(groups, lr=0.3, momentum=0.5, weight_decay=0.05)
    arguments = {"criterion": nn.CrossEntropyLoss(), "scheduler": Decay(optimizer), "num_epochs": 2}
    given = {"model": model, "optimizer": optimizer, "loaders": loaders(), "logdir": label}
    runner.train(**given, callbacks=callbacks, **arguments | more)
    state = runner.state
    counters = [state.epoch, state.stage_epoch, state.step]
    probe.record(label, [counters, names_of(runner.callbacks), probe.fingerprint(model)])
    return runner


def two_losses():
    criterion = {"entropy": nn.CrossEntropyLoss(), "margin": nn.MultiMarginLoss()}
    callbacks = [
        dl.CriterionCallback(criterion_key="entropy", prefix="ce"),
        Halved(criterion_key="margin", prefix="margin", multiplier=3.0),
    ]
    if since(19, 9, 4):
        callbacks += [
            dl.callbacks.CriterionAggregatorCallback("loss"),
            dl.OptimizerCallback(None, 3),
        ]
    else:
        callbacks.append(dl.OptimizerCallback(None, 3, prefix="loss"))
    runner = train("two_losses", [*callbacks, Watcher()], criterion=criterion, num_epochs=5)
    report("two_losses")
    return runner


class Doubling(dl.SupervisedRunner):
    """Only one of the two is the training forward pass, and moving a batch changes it."""

    def _batch2device(self, batch, device):
        batch = super()._batch2device(batch, device)
        return {**batch, "features": batch["features"] * 0.9}

    def predict_batch(self, batch):
        return {"logits": super().predict_batch(batch)["logits"] * 2}


class Flat(dl.Callback):
    """A score that never changes."""

    def __init__(self):
        if since(19, 9):
            super().__init__(10)

    def on_batch_end(self, state):
        metrics = state.metric_manager if since(20, 1, 3) else state.metrics
        metrics.add_batch_value("flat", 1.0)


def mixing():
    if since(19, 6, 4):
        from catalyst.dl.callbacks.mixup import MixupCallback

        train("mixup", [MixupCallback(alpha=0.6, on_train_only=not since(20, 1, 3))])
    if since(20, 2, 1):
        from catalyst.contrib.dl.callbacks.cutmix_callback import CutmixCallback

        train("cutmix", [CutmixCallback(alpha=0.8, on_train_only=False)])


def keyword_loss():
    class Keywords(nn.Module):
        def forward(self, logits, targets):
            if isinstance(logits, dict):
                return nn.functional.multi_margin_loss(logits["logits"], targets["targets"])
            return nn.functional.cross_entropy(logits, targets)

    train("keywords", [dl.CriterionCallback(["targets"], ["logits"])], criterion=Keywords())


def predictions(runner):
    valid = loaders()["valid"]
    if since(19, 8):
        model = [runner.model] if since(19, 9, 4) else []
        probe.record("predict_loader", runner.predict_loader(*model, valid).sum(axis=0))
    features, _ = batch = next(iter(valid))
    if since(19, 9, 4):
        probe.record("gradients", runner.predict_batch(batch)["logits"].requires_grad)
    if since(19, 11, 4):
        runner.trace(batch=batch, logdir="traced")
        probe.record("trace", torch.jit.load("traced/trace/traced-forward.pth")(features).sum(0))


if __name__ == "__main__":
    first = two_losses()
    train("same_runner", None, first)
    predictions(first)
    train("own_forward", None, Doubling())
    train("check", [], check=True, num_epochs=6)
    train("kwargs", None, state_kwargs={"num_epochs": 1})
    stopping = dl.EarlyStoppingCallback(2, "flat", minimize=False)
    train("stopping", [stopping, Flat()], num_epochs=4)
    last = f"check/checkpoints/last{'_full' if since(19, 8, 7) else ''}.pth"
    train("resumed", [dl.CheckpointCallback(resume=last), Watcher()], num_epochs=3)
    report("resumed")
    mixing()
    if since(19, 9, 4):
        keyword_loss()
    if since(20, 2):
        from releases19 import gan

        gan.train()
