"""Runs that two ranks must do as one process does with twice the batch.

`python -m bridge run ... scenarios.py BATCH_SIZE` saves what each rank ends with.
"""

import os
import sys

import torch
from catalyst import dl
from catalyst.data import BalanceClassSampler
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

from tests.parts import make_model, rows

BATCH = int(sys.argv[1])
RANK = os.environ.get("RANK", "alone")


def loaders(train_rows=70, **options):
    """Neither the last round of training nor the validation divides evenly."""
    valid = DataLoader(rows(37, seed=1), 8)
    return {"train": DataLoader(rows(train_rows), BATCH, **options), "valid": valid}


def supervised(model=None, **options):
    model = model or make_model(dropout=0)
    runner = dl.SupervisedRunner()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2, momentum=0.5)
    arguments = {"loaders": loaders(), "num_epochs": 2, **options}
    runner.train(model=model, criterion=nn.CrossEntropyLoss(), optimizer=optimizer, **arguments)
    return {"weights": model.state_dict(), "valid": runner.epoch_metrics["valid"]}


def metrics_and_files():
    keys = ("logits", "targets")
    callbacks = [
        dl.AccuracyCallback(*keys),
        dl.AUCCallback(*keys),
        dl.PrecisionRecallF1SupportCallback(*keys, num_classes=3),
    ]
    ranking = {"valid_loader": "valid", "valid_metric": "auc", "minimize_valid_metric": False}
    return supervised(callbacks=callbacks, logdir=f"logs_{RANK}", **ranking)


def accumulation_and_clipping():
    clip = dl.BackwardCallback("loss", nn.utils.clip_grad_norm_, {"max_norm": 0.3})
    return supervised(callbacks=[clip, dl.OptimizerCallback("loss", accumulation_steps=2)])


def decisions_on_the_pooled_metric():
    """The first validation batch gets better with each epoch, and the two together get worse."""
    model = make_model(dropout=0)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
    valid = TensorDataset(rows(16).tensors[0], torch.tensor([0] * 8 + [1] * 8))
    runner = dl.SupervisedRunner()

    def score(logits, targets):
        return (4 * targets.float().mean() - 1) * runner.epoch_step

    runner.train(
        model=model,
        criterion=nn.CrossEntropyLoss(),
        optimizer=optimizer,
        scheduler=torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=0),
        loaders=loaders() | {"valid": DataLoader(valid, 8)},
        num_epochs=5,
        callbacks=[
            dl.FunctionalMetricCallback("logits", "targets", score, "score"),
            dl.SchedulerCallback(loader_key="valid", metric_key="score"),
            dl.EarlyStoppingCallback(2, "valid", "score", minimize=True),
        ],
    )
    ended = {"epochs": runner.epoch_step, "lr": optimizer.param_groups[0]["lr"]}
    return {"weights": model.state_dict(), "ended": ended}


def a_rank_without_validation():
    given = loaders() | {"valid": DataLoader(rows(7, seed=1), 8)}
    keys = ("logits", "targets")
    return supervised(loaders=given, callbacks=[dl.AccuracyCallback(*keys), dl.AUCCallback(*keys)])


def gathering_in_every_batch():
    class Gather(dl.Callback):
        def on_batch_end(self, runner):
            runner.engine.gather(runner.batch["targets"])
            assert RANK == "alone" or runner.model.module is runner.model

    return supervised(callbacks=[Gather(0), dl.AUCCallback("logits", "targets")], ddp=True)


def shared_out_by_its_own_code():
    class EveryOther:
        def __init__(self):
            self.rows = range(64) if RANK == "alone" else range(int(RANK), 64, 2)

        def __iter__(self):
            return iter(self.rows)

        def __len__(self):
            return len(self.rows)

    train = DataLoader(rows(64), BATCH, sampler=EveryOther())
    return supervised(loaders=loaders() | {"train": train})


def odd_remainder():
    return supervised(loaders=loaders(train_rows=73))


def remainder_of_one():
    return supervised(loaders=loaders(train_rows=65))


def drop_last():
    return supervised(loaders=loaders(train_rows=90, drop_last=True))


def validation_first_and_lists():
    given = loaders(train_rows=64)
    return supervised(loaders={"valid": list(given["valid"]), "train": list(given["train"])})


def data_parallel():
    given = loaders() | {"train": DataLoader(rows(70), 32)}
    return supervised(loaders=given, engine=dl.DataParallelEngine())


def bare_gan_with_unused_parameters():
    class Gan(dl.Runner):
        def handle_batch(self, batch):
            real, forger, critic = batch[0], models["forger"], models["critic"]
            for name, sign in (("critic", 1), ("forger", -1)):
                optimizers[name].zero_grad()
                F.softplus(sign * (critic(forger(real.flip(1))) - critic(real))).mean().backward()
                optimizers[name].step()

    torch.manual_seed(0)
    models = {"forger": nn.Linear(4, 4), "critic": nn.Linear(4, 1), "unused": nn.Linear(1, 1)}
    optimizers = {name: torch.optim.SGD(it.parameters(), lr=0.1) for name, it in models.items()}
    Gan().train(model=models, optimizer=optimizers, loaders={"train": loaders()["train"]})
    return {"weights": nn.ModuleDict(models).state_dict()}


def own_seeds_sampler_and_batchnorm():
    """Cannot match one process, but the ranks must match each other and share the rows out."""

    class Rows(dl.Callback):
        def on_batch_start(self, runner):
            seen[runner.loader_key] += runner.batch["features"][:, 0].tolist()

    seen = {"train": [], "valid": []}
    torch.manual_seed(os.getpid())
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 3))
    labels = torch.arange(66) % 3
    sampler = BalanceClassSampler(labels.tolist())
    train = DataLoader(TensorDataset(rows(66).tensors[0], labels), BATCH, sampler=sampler)
    options = {"loaders": loaders() | {"train": train}, "callbacks": [Rows(0)], "num_epochs": 1}
    return supervised(model, **options) | {"seen": seen}


def stop_on_one_rank():
    class Stop(dl.Callback):
        def on_batch_end(self, runner):
            runner.need_early_stop = RANK == "1" and runner.batch_step == 2

    return supervised(callbacks=[Stop(0)])


LIKE_ONE_PROCESS = [
    metrics_and_files,
    accumulation_and_clipping,
    decisions_on_the_pooled_metric,
    a_rank_without_validation,
    gathering_in_every_batch,
    shared_out_by_its_own_code,
    odd_remainder,
    remainder_of_one,
    drop_last,
    validation_first_and_lists,
    data_parallel,
    bare_gan_with_unused_parameters,
]

if __name__ == "__main__":
    every = [*LIKE_ONE_PROCESS, own_seeds_sampler_and_batchnorm, stop_on_one_rank]
    torch.save({scenario.__name__: scenario() for scenario in every}, f"rank_{RANK}.pt")
