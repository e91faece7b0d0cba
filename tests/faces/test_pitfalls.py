"""Faults and quirks of Catalyst that span generations, each against a plain loop or a count."""

import pytest
import torch
from torch.nn.functional import one_hot
from torch.utils.data import DataLoader, TensorDataset

from tests.generations import callback, metric_callback, module, train
from tests.parts import assert_same, make_model, plain_loop, rows, training

pytestmark = pytest.mark.usefixtures("folder")


def epochs_until_stop(generation, scores, *callbacks):
    ended = []
    scoring = metric_callback(generation, "score", lambda *_: scores[len(ended)])
    counting = callback(generation, on_epoch_end=ended.append)
    train(generation, training(), num_epochs=len(scores), callbacks=[scoring, counting, *callbacks])
    return len(ended)


@pytest.mark.parametrize(
    ("patience", "minimize", "scores", "epochs"),
    [(1, True, [4, 3, 2, 1], 1), (2, True, [4, 4, 4, 4], 2), (1, False, [4, 4, 4, 4], 4)],
    ids=["the first epoch is bad", "a flat loss stops", "a flat score never does"],
)
def test_the_stopping_epoch_of_19(patience, minimize, scores, epochs):
    stopper = module(19).EarlyStoppingCallback(patience, "score", minimize)
    assert epochs_until_stop(19, scores, stopper) == epochs


@pytest.mark.parametrize("generation", [21, 22])
def test_an_epoch_without_validation_stops_an_improving_run_with_a_warning(generation):
    dl = module(generation)
    periods = dl.PeriodicLoaderCallback("valid", "score", True, valid=2)
    stopper = dl.EarlyStoppingCallback(1, "valid", "score", True)
    ended = []
    scoring = metric_callback(generation, "score", lambda *_: -len(ended))
    callbacks = [scoring, callback(generation, on_epoch_end=ended.append), periods, stopper]
    with pytest.warns(UserWarning, match="each epoch without validation as a bad one"):
        train(generation, training(), metric="score", num_epochs=6, callbacks=callbacks)
    assert len(ended) == 3


@pytest.mark.parametrize(("generation", "is_decoupled"), [(19, True), (20, False)])
def test_weight_decay_is_applied_as_the_release_did_by_default(generation, is_decoupled):
    def arguments(decay):
        given = training(lr=0.2, model=make_model(dropout=0))
        given["loaders"]["train"] = DataLoader(rows(40), 8)
        given["optimizer"].param_groups[0]["weight_decay"] = decay
        return given

    def shrink(model):
        for parameter in model.parameters() if is_decoupled else ():
            parameter.data.add_(parameter.data, alpha=-0.1 * 0.2)

    train(generation, given := arguments(0.1))
    assert_same(given["model"], plain_loop(arguments(0 if is_decoupled else 0.1), 1, shrink)[0])


def test_a_custom_runner_of_20_leaves_the_scheduler_alone_with_a_warning():
    class Own(module(20).Runner):
        def _handle_batch(self, batch):
            self.batch_metrics["loss"] = 1.0

    given = training(lr=0.2)
    scheduler = torch.optim.lr_scheduler.StepLR(given["optimizer"], 1)
    with pytest.warns(UserWarning, match="nothing stepped the StepLR"):
        train(20, given, Own(), scheduler=scheduler, num_epochs=2)
    assert given["optimizer"].param_groups[0]["lr"] == 0.2


def test_gradients_are_there_between_backward_and_step_and_gone_afterwards():
    order, seen, expected = module(22).CallbackOrder, {"between": [], "after": []}, []

    def reader(place):
        def read(runner):
            if runner.is_train_loader:
                gradient = runner.model[0].bias.grad
                seen[place].append(gradient if gradient is None else gradient.tolist())

        return read

    readers = [
        callback(22, order.Backward + 1, on_batch_end=reader("between")),
        callback(22, order.Optimizer + 1, on_batch_end=reader("after")),
    ]
    train(22, training(), callbacks=readers)
    plain_loop(training(), 1, lambda model: expected.append(model[0].bias.grad.tolist()))
    assert seen == {"between": expected, "after": [None] * 5}


@pytest.mark.parametrize("generation", [21, 22])
def test_overfit_counts_the_samples_that_it_serves(generation):
    served, counted = [], []
    watcher = callback(
        generation,
        on_batch_end=lambda runner: served.append(runner.batch["features"]),
        on_loader_end=lambda runner: counted.append(runner.loader_sample_step),
    )
    loaders = dict.fromkeys(["train", "valid"], DataLoader(rows(20), 8))
    train(generation, training(loaders=loaders), overfit=True, callbacks=[watcher])
    assert counted == [24, 24]  # the first batch, three times
    assert all(torch.equal(batch, rows(20).tensors[0][:8]) for batch in served)


@pytest.mark.parametrize("generation", [21, 22])
def test_multilabel_scores_of_logits_are_zero_with_a_warning(generation):
    features, labels = rows(16).tensors
    loader = DataLoader(TensorDataset(features, one_hot(labels, 3).float()), 8)
    given = training(criterion=torch.nn.BCEWithLogitsLoss(), loaders={"valid": loader})
    scores = module(generation).MultilabelPrecisionRecallF1SupportCallback("logits", "targets", 3)
    with pytest.warns(UserWarning, match="not all 0 or 1"):
        runner = train(generation, given, callbacks=[scores])
    assert runner.epoch_metrics["valid"]["f1/_macro"] == 0


@pytest.mark.parametrize("generation", [21, 22])
def test_a_rate_that_is_a_tensor_is_reported_as_it_was_in_its_epoch(generation):
    given = training()
    given["optimizer"] = torch.optim.SGD(given["model"].parameters(), torch.tensor(0.5))
    scheduler = torch.optim.lr_scheduler.StepLR(given["optimizer"], 1, gamma=0.5)
    runner = train(generation, given, scheduler=scheduler)
    assert runner.epoch_metrics["train"]["lr"] == 0.5
