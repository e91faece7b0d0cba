"""A bare RunnerState, and what becomes of exceptions."""

from collections import OrderedDict

import probe
import torch
from catalyst.dl import Callback, CallbackOrder, RunnerState, SupervisedRunner
from catalyst.utils import load_ordered_yaml
from torch.utils.data import DataLoader

from src import Experiment

state = RunnerState(extra=3)
names = (
    "stage",
    "num_epochs",
    "main_metric",
    "minimize_metric",
    "valid_loader",
    "verbose",
    "logdir",
    "model",
    "epoch_log",
    "extra",
)
probe.record("defaults", {name: getattr(state, name) for name in names})
probe.record("rates without one optimizer", [state.lr[0], state.momentum[0]])
probe.record("orders", {name: int(order) for name, order in CallbackOrder.__members__.items()})


class Broken(Exception):
    pass


class Saboteur(Callback):
    def __init__(self, forgive):
        super().__init__(CallbackOrder.Metric)
        self.forgive = forgive
        self.seen = []

    def on_batch_end(self, state):
        if state.epoch == 1:
            raise Broken

    def on_epoch_end(self, state):
        self.seen.append("epoch_end")

    def on_stage_end(self, state):
        self.seen.append("stage_end")

    def on_exception(self, state):
        self.seen.append([isinstance(state.exception, Broken), state.step])
        state.need_reraise_exception = not self.forgive


class Moody(Callback):
    """Reports a metric on the first batch only."""

    def on_batch_end(self, state):
        if state.step == state.batch_size:
            state.metrics.add_batch_value("once", 1.0)


def train(callback, **params):
    model = torch.nn.Linear(64, 10)
    loader = DataLoader(probe.digits(0, 40), batch_size=20)
    try:
        SupervisedRunner().train(
            model=model,
            criterion=torch.nn.CrossEntropyLoss(),
            optimizer=torch.optim.SGD(model.parameters(), lr=0.1),
            loaders=OrderedDict(train=loader, valid=loader),
            logdir="failures",
            callbacks=[callback],
            num_epochs=3,
            **params,
        )
    except Broken:
        return "raised"
    except AssertionError:
        return "refused"
    return "returned"


for forgive in False, True:
    saboteur = Saboteur(forgive)
    probe.record(f"forgive={forgive}", [train(saboteur), saboteur.seen])

for strict in True, False:
    outcome = train(
        Moody(CallbackOrder.Metric),
        state_kwargs={"batch_consistant_metrics": strict},
    )
    probe.record(f"batch_consistant_metrics={strict}", outcome)


class NoData(Experiment):
    def get_datasets(self, stage):
        raise Broken


with open("config.yml") as stream:
    experiment = NoData(load_ordered_yaml(stream))
try:
    SupervisedRunner().run_experiment(experiment)
except Broken:
    probe.record("error during setup", "raised")
