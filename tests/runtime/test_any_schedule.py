"""torch's schedulers, stepped per batch, set the rates that a plain loop does."""

import pytest
import torch
from torch.optim import lr_scheduler as lr
from torch.utils.data import DataLoader

from bridge.errors import BridgeError
from bridge.notices import BridgeWarning
from tests.each_generation import callback, every_generation, module, train
from tests.parts import assert_same, make_model, rows, training

pytestmark = pytest.mark.usefixtures("folder")
LOADER, EPOCHS, STEPS = DataLoader(rows(12), 4), 3, 9


def one_cycle(optimizer, steps=STEPS):
    return lr.OneCycleLR(optimizer, 0.5, steps, cycle_momentum=False)


# Catalyst 19 failed on these. It stepped any other on validation batches too.
FAILED_IN_19 = {
    "one cycle": one_cycle,
    "sequential": lambda on: lr.SequentialLR(on, [lr.LinearLR(on), one_cycle(on, STEPS - 2)], [2]),
    "chained": lambda on: lr.ChainedScheduler([lr.ConstantLR(on), lr.ExponentialLR(on, 0.9)]),
    "plateau": lambda on: lr.ReduceLROnPlateau(on, factor=0.5, patience=0),
}
SCHEDULERS = FAILED_IN_19 | {
    "a long cycle": lambda on: one_cycle(on, 2 * STEPS),
    "cyclic": lambda on: lr.CyclicLR(on, 0.01, 0.1, 2, cycle_momentum=False),
    "restarts": lambda on: lr.CosineAnnealingWarmRestarts(on, 4),
    "lambda": lambda on: lr.LambdaLR(on, lambda step: 0.9**step),
}


def parts(scheduler):
    model = make_model(dropout=0)
    optimizer = torch.optim.Adagrad(model.parameters(), 0.1)  # it has no momentum
    loaders = {"train": LOADER, "valid": LOADER}
    return training(
        model=model, optimizer=optimizer, loaders=loaders, scheduler=scheduler(optimizer)
    )


def plain_loop(given, steps_on_validation, epochs=EPOCHS):
    model, optimizer, scheduler = given["model"], given["optimizer"], given["scheduler"]
    for _ in range(epochs):
        for features, labels in LOADER:
            loss = given["criterion"](model(features), labels)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            scheduler.step(*[loss.item()] * isinstance(scheduler, lr.ReduceLROnPlateau))
        for _ in LOADER if steps_on_validation else ():
            scheduler.step()
    return model.state_dict()


def train_per_batch(generation, given, *callbacks, **keys):
    if generation > 20:
        keys = {"loader_key": "train", "metric_key": "loss"} | keys
    stepping = module(generation).SchedulerCallback(mode="batch", **keys)
    train(generation, given, callbacks=[stepping, *callbacks], num_epochs=EPOCHS, logdir="logs")


@every_generation
@pytest.mark.parametrize("name", SCHEDULERS)
def test_any_scheduler_per_batch(generation, name):
    given, plain = parts(SCHEDULERS[name]), parts(SCHEDULERS[name])
    train_per_batch(generation, given)
    assert_same(given["model"], plain_loop(plain, generation == 19 and name not in FAILED_IN_19))


def test_a_cycle_that_stops_early_in_time_keeps_its_steps_on_validation():
    class Stop(module(19).Callback):
        def on_epoch_end(self, state):
            state.early_stop = state.stage_epoch == 1

    given, plain = (parts(lambda on: one_cycle(on, 12)) for _ in range(2))
    train_per_batch(19, given, Stop(100))
    assert_same(given["model"], plain_loop(plain, steps_on_validation=True, epochs=2))


def test_a_cycle_that_does_not_stop_in_time_stays_at_its_final_rate():
    given, rates = parts(one_cycle), []
    group = given["optimizer"].param_groups[0]
    noting = callback(19, on_epoch_start=lambda _: rates.append(group["lr"]))
    with pytest.warns(BridgeWarning, match="has run out"):
        train_per_batch(19, given, module(19).EarlyStoppingCallback(10), noting)
    assert rates[-1] == group["lr"] == pytest.approx(0.5 / 25 / 1e4)


@pytest.mark.parametrize("generation", [21, 22])
def test_a_plateau_per_batch_cannot_go_by_validation(generation):
    with pytest.raises(BridgeError, match="a metric of the training batches"):
        train_per_batch(generation, parts(SCHEDULERS["plateau"]), loader_key="valid")
