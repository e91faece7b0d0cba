"""A wrapped runner under a quiet Trainer, and the plain loop that it must equal."""

import copy
import random

import lightning
import numpy as np
import torch

import bridge
from tests.each_generation import module
from tests.parts import training

QUIET = {
    "accelerator": "cpu",
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}
FIRST_SEED = {19: 43, 20: 44, 21: 43, 22: 43}
"""Of the first epoch, in each generation's reference release."""


def trainer(**options):
    return lightning.Trainer(**QUIET | options)


def wrapped(generation, arguments=None, runner=None, **more):
    runner = runner or module(generation).SupervisedRunner()
    return bridge.wrap(runner, **(training() if arguments is None else arguments), **more)


def plain_training(generation, arguments, epochs, accumulate=1, clip=None, decay=0.0):
    """The weights after each epoch, with Lightning's accumulation and a decoupled `decay`."""
    model, optimizer, history = arguments["model"], arguments["optimizer"], []
    for epoch in range(epochs):
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(FIRST_SEED[generation] + epoch)
        model.train()
        loader = arguments["loaders"]["train"]
        for number, (features, labels) in enumerate(loader, 1):
            loss = arguments["criterion"](model(features), labels)
            (loss / accumulate if accumulate > 1 else loss).backward()
            if number % accumulate and number < len(loader):
                continue
            for parameter in model.parameters() if decay else ():
                rate = optimizer.param_groups[0]["lr"]
                parameter.data = parameter.data.add(parameter.data, alpha=-decay * rate)
            if clip is not None:
                clip(model.parameters())
            optimizer.step()
            optimizer.zero_grad()
        if arguments.get("scheduler") is not None:
            arguments["scheduler"].step()
        history.append(copy.deepcopy(model.state_dict()))
    return history


def plain_loss(model, loader):
    """The mean over the rows."""
    features, labels = loader.dataset.tensors
    with torch.no_grad():
        return torch.nn.functional.cross_entropy(model.eval()(features), labels).item()


def own_runner(generation, train_on):
    """A runner that calls `train_on(model, optimizer, loss)` itself, for 20.x to 22.x."""

    def handle(self, batch):
        loss = self.criterion(self.model(batch[0]), batch[1])
        self.batch_metrics["loss"] = loss.detach()
        if self.is_train_loader:
            train_on(self.model, self.optimizer, loss)

    name = "_handle_batch" if generation == 20 else "handle_batch"
    return type("Own", (module(generation).Runner,), {name: handle})()


def step(model, optimizer, loss):
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
