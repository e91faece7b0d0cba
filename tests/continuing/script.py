"""A script whose result rests on many kinds of state: `script.py GENERATION [FEATURE...]`.

STOP=batch:N:SIGNAL sends a signal after the Nth batch. The result goes to `result-RANK.pt`.
"""

import os
import random
import signal
import sys
import tempfile
from collections import deque

import numpy as np
import torch
from catalyst import dl
from torch import nn
from torch.nn.utils import prune
from torch.utils.data import DataLoader, Dataset, Sampler

GENERATION, FEATURES = int(sys.argv[1]), sys.argv[2:]
_, DUE, SIGNAL = os.environ.get("STOP", ":0:").split(":")
RANK = os.environ.get("RANK", "0")
# It counts in this process alone, and `--continue` leaves the project's own files as they are.
BATCHES = tempfile.TemporaryFile()  # noqa: SIM115


class Noisy(Dataset):
    def __init__(self, rows):
        self.points, self.noise = torch.randn(rows, 4), np.random.default_rng(rows)

    def __len__(self):
        return len(self.points)

    def __getitem__(self, index):
        point = self.points[index]
        return point + 0.1 * self.noise.normal() + 0.1 * random.random(), point[:3].argmax()


class Reshuffling(Sampler):
    """Each order is a shuffle of the one before."""

    def __init__(self, rows):
        self.order, self.dice = list(range(rows)), random.Random(1)

    def __len__(self):
        return len(self.order)

    def __iter__(self):
        self.dice.shuffle(self.order)
        return iter(self.order)


class Hook(dl.Callback):
    def __init__(self):
        super().__init__(500)


class Stopper(Hook):
    def on_batch_end(self, _):
        BATCHES.write(b".")
        if BATCHES.tell() == int(DUE) and RANK == "0":
            os.kill(os.getpid(), signal.Signals[SIGNAL])


class Witness(dl.Callback):
    def on_exception(self, runner):
        print("on_exception:", type(runner.exception).__name__)


class Average(Hook):
    """Keeps its state where only `state_dict` finds it."""

    kept = {}  # noqa: RUF012

    def on_epoch_end(self, runner):
        now = next(runner.model.parameters()).detach()
        self.kept["mean"] = 0.9 * self.kept.get("mean", 0) + 0.1 * now

    def state_dict(self):
        return {"mean": self.kept["mean"], "best": np.float32(0.5)}

    def load_state_dict(self, state):
        assert type(state["best"]) is np.float32
        self.kept["mean"] = state["mean"]


class Annealer(Hook):
    """Has no `state_dict`, and alters the model, the optimizer and the loaders as it goes."""

    def __init__(self, history):
        super().__init__()
        self.epochs, self.history, self.recent = 0, history, deque(maxlen=2)

    def on_epoch_end(self, runner):
        self.epochs += 1
        self.recent.append(np.random.rand(2))
        self.history.append(float(sum(self.recent).sum()))
        model = runner.model
        model[2].p *= 0.5
        if self.epochs == 1 and "surgery" in FEATURES:
            model[1].requires_grad_(True)
            runner.optimizer.add_param_group({"params": model[1].parameters(), "lr": 0.03})
            prune.l1_unstructured(model[3], "weight", 0.3)
            runner.loaders["train"] = DataLoader(runner.loaders["train"].dataset, 6, shuffle=True)


class Cycler(Hook):
    def __init__(self):
        super().__init__()
        self.stream = (it for it in range(1000))

    def on_batch_end(self, _):
        next(self.stream)


class Lazy(Hook):
    """A flag alone would make it believe that the file is open."""

    is_open = False

    def on_batch_end(self, _):
        if not self.is_open:
            self.file, self.is_open = open(os.devnull, "w"), True  # noqa: SIM115
        self.file.write(".")


class Spoiler(Hook):
    def __init__(self):
        dl.Callback.__init__(self, 1)
        self.seen = 0

    def on_batch_start(self, runner):
        self.seen += 1
        if self.seen == 10:
            runner.model[3].bias.data.fill_(torch.nan)


def make_optimizer(model):
    parameters = [it for it in model.parameters() if it.requires_grad]
    if "lookahead" in FEATURES:
        from catalyst.contrib.nn.optimizers import Lookahead, RAdam

        return Lookahead(RAdam(parameters, lr=0.05), k=3)
    return torch.optim.Adam(parameters, lr=float(os.environ.get("RATE", 0.05)))


def train(model, history, logdir):
    optimizer = make_optimizer(model)
    shuffling = {"shuffle": True, "generator": torch.Generator().manual_seed(5)}
    loaders = {
        "train": DataLoader(Noisy(20), 4, sampler=Reshuffling(20)),
        "valid": DataLoader(Noisy(8), 4, **shuffling),
    }
    keys = {"metric_key": "loss"} if GENERATION > 20 else {}
    callbacks = [
        dl.OptimizerCallback(**keys, accumulation_steps=4),
        Stopper(),
        Average(),
        Witness(1),
    ]
    callbacks += [
        Annealer(history),
        *(it() for it in (Cycler, Lazy, Spoiler) if it.__name__ in FEATURES),
    ]
    watch = {"valid_loader": "valid", "valid_metric": "loss", "minimize_valid_metric": True}
    dl.SupervisedRunner().train(
        model=model,
        criterion=nn.CrossEntropyLoss(),
        optimizer=optimizer,
        scheduler=None
        if FEATURES
        else torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: 0.7**n),
        loaders=loaders,
        callbacks=callbacks,
        num_epochs=3,
        logdir=logdir,
        verbose="verbose" in FEATURES,
        **(watch if GENERATION > 20 else {}),
        **({"load_best_on_end": True} if GENERATION > 19 and "surgery" not in FEATURES else {}),
    )


torch.manual_seed(0)
first = nn.LazyLinear(6) if "lazy" in FEATURES else nn.Linear(4, 6)
norm = nn.LayerNorm(6) if "sharded" in FEATURES else nn.BatchNorm1d(6)
model, history = nn.Sequential(first, norm, nn.Dropout(0.4), nn.Linear(6, 3)), []
model[1].requires_grad_("surgery" not in FEATURES)
for _ in range(1 if "surgery" in FEATURES else 2):
    train(model, history, None if "no-logdir" in FEATURES else "logs")
print("batches run:", BATCHES.tell())
result = {**model.state_dict(), **Average.kept, "history": torch.tensor(history)}
torch.save(result | {"next": torch.rand(1)}, f"result-{RANK}.pt")
