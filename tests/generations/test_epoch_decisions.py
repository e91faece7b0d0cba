"""In 21.x and 22.x, what steps, stops or saves after an epoch goes by this run's validations."""

import copy
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.optim.lr_scheduler import ReduceLROnPlateau, StepLR
from torch.utils.data import DataLoader

from bridge.contrib.schedulers import OneCycleLRWithWarmup
from bridge.errors import UsageError
from bridge.notices import BridgeWarning
from tests.each_generation import callback, checkpoint_file, metric_callback, module
from tests.parts import assert_same, plain_loop, rows, training

pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture(params=[21, 22])
def generation(request):
    return request.param


@pytest.fixture
def dl(generation):
    return module(generation)


@pytest.fixture
def run(generation, dl):
    """Trains an epoch for each score, and returns the weights after each epoch that ran."""

    def train(scores, *callbacks, given=None, name="score", **options):
        given, history = given or training(), []
        scoring = metric_callback(generation, name, lambda *_: scores[len(history)])
        note = lambda _: history.append(copy.deepcopy(given["model"].state_dict()))  # noqa: E731
        callbacks = [scoring, callback(generation, 1000, on_epoch_end=note), *callbacks]
        dl.SupervisedRunner().train(**given, num_epochs=len(scores), callbacks=callbacks, **options)
        return history

    return train


@pytest.fixture
def gated(generation, dl):
    return dl.ControlFlowCallback if generation == 21 else dl.ControlFlowCallbackWrapper


def weights_in(path):
    saved = torch.load(path)
    return saved.get("model_state_dict", saved)


def best_in(folder):
    (path,) = Path(folder).glob("*best.pth")
    return weights_in(path)


def scheduled(make):
    given = training()
    return given | {"scheduler": make(given["optimizer"])}


def rate_of(given):
    return given["optimizer"].param_groups[0]["lr"]


# Control flow


def test_a_scheduler_does_not_step_in_the_epochs_that_it_is_off(run, dl, gated):
    given = scheduled(lambda it: StepLR(it, 1, 0.5))
    with pytest.warns(BridgeWarning, match="gets no `on_epoch_end`"):
        run([0] * 4, gated(dl.SchedulerCallback(), ignore_epochs=[1, 2]), given=given)
    assert rate_of(given) == 0.05


def test_a_saver_ranks_only_the_epochs_that_it_is_on_and_not_an_earlier_run(run, dl, gated):
    run([0], dl.CheckpointCallback("out", "valid", "score", True))
    saver = dl.CheckpointCallback("out", "valid", "score", True)
    history = run([1, 5, 3, 4], gated(saver, ignore_epochs=[1]))
    assert_same(best_in("out"), history[2])


def test_early_stopping_waits_for_the_epochs_that_it_is_on(run, dl, gated):
    stopper = dl.EarlyStoppingCallback(1, "valid", "score", True)
    assert len(run([1, 2, 3, 2, 4, 0], gated(stopper, ignore_epochs=[1, 2]))) == 5


def test_periods_hold_only_while_they_are_on(run, dl, gated, generation):
    ran, periods = [], dl.PeriodicLoaderCallback("valid", "score", True, valid=2)
    watcher = callback(generation, 1000, on_epoch_end=lambda it: ran.append("valid" in it.loaders))
    run([0] * 3, gated(periods, epochs=[1]), watcher)
    assert ran == [False, True, True]


def test_every_rule_of_a_control_flow_holds(run, gated, generation):
    seen = []
    watcher = callback(
        generation,
        on_epoch_start=lambda _: seen.append("epoch"),
        on_loader_end=lambda it: seen.append(it.loader_key),
    )
    with pytest.warns(BridgeWarning, match="all of its rules"):
        wrapper = gated(watcher, epochs=2, loaders="valid", filter_fn=lambda *it: it[-2] != 4)
    run([0] * 4, wrapper)
    assert seen == ["epoch", "valid"]


# Epochs without validation


@pytest.mark.parametrize("filled_in", ["score", "loss"])
@pytest.mark.parametrize(("scores", "epochs"), [([0, 3, 0, 2, 0, 1], 6), ([0, 3, 0, 4, 0, 1], 4)])
def test_early_stopping_counts_validations(run, dl, filled_in, scores, epochs):
    periods = dl.PeriodicLoaderCallback("valid", filled_in, True, valid=2)
    with pytest.warns(BridgeWarning, match="passes over epochs without `valid`"):
        history = run(scores, periods, dl.EarlyStoppingCallback(1, "valid", "score", True))
    assert len(history) == epochs


@pytest.mark.parametrize(("last", "rate"), [(1, 0.2), (4, 0.1)])
def test_a_plateau_counts_validations(run, dl, last, rate):
    given = scheduled(lambda it: ReduceLROnPlateau(it, factor=0.5, patience=0))
    periods = dl.PeriodicLoaderCallback("valid", "score", True, valid=2)
    run([0, 3, 0, last, 0], periods, given=given, valid_loader="valid", valid_metric="score")
    assert rate_of(given) == rate


def test_an_epoch_without_validation_is_never_the_best(run, dl, generation):
    given, periods = training(), dl.PeriodicLoaderCallback("valid", "score", True, valid=3)
    ranking = {"valid_loader": "valid", "valid_metric": "score", "minimize_valid_metric": True}
    with pytest.warns(BridgeWarning, match="none was validated"):
        history = run([0, 0], periods, given=given, logdir="logs", load_best_on_end=True, **ranking)
    assert not checkpoint_file(generation, "best").exists()
    assert_same(given["model"], history[-1])


def test_a_trial_hears_only_of_this_runs_validations(run, dl):
    class Trial(list):
        def report(self, score, step):
            self.append((step, score))

        def should_prune(self):
            return False

    trial = Trial()
    pruner = dl.OptunaPruningCallback(
        trial=trial, loader_key="valid", metric_key="score", minimize=True
    )
    run([1], pruner)
    run([0, 3, 0], pruner, dl.PeriodicLoaderCallback("valid", "score", True, valid=2))
    assert (trial, trial.best_score) == ([(1, 1), (2, 3)], 3)


def stop_after(name):
    def stop(runner):
        runner.need_early_stop = runner.loader_key == name

    return callback(22, on_loader_end=stop)


def test_a_validation_that_a_stop_emptied_is_no_bad_epoch():
    dl = module(22)
    callbacks = [stop_after("train"), dl.EarlyStoppingCallback(1, "valid", "loss", True)]
    runner = dl.SupervisedRunner()
    with pytest.warns(BridgeWarning, match="`valid` began, so it runs no batch"):
        runner.train(**training(), num_epochs=3, callbacks=callbacks)
    assert runner.epoch_step == 3


def test_a_stop_in_validation_does_not_empty_the_training_loader():
    given = training()
    given["loaders"] = dict(reversed(given["loaders"].items()))
    with pytest.warns(BridgeWarning, match="`train` trains after a stop"):
        module(22).SupervisedRunner().train(**given, callbacks=[stop_after("valid")])
    assert_same(given["model"], plain_loop(training(), 1)[0])


# A callback that serves a second fold


def test_early_stopping_forgets_the_first_fold(run, dl):
    stopper = dl.EarlyStoppingCallback(2, "valid", "score", True)
    assert len(run([1, 2, 3, 4], stopper)) == 3
    assert len(run([float("nan"), 9, 8, 7], stopper)) == 4


def test_a_saver_forgets_the_first_fold(run, dl):
    saver = dl.CheckpointCallback("out", "valid", "score", True)
    run([1, 0], saver)
    history = run([8, 9], saver, given=training(lr=0.1))
    assert_same(best_in("out"), history[0])


@pytest.mark.parametrize("generation", [21])
def test_a_saver_follows_each_folds_logdir(run, dl):
    saver = dl.CheckpointCallback(None, "valid", "score", True, use_runner_logdir=True)
    first = run([5], saver, logdir="a")
    second = run([1], saver, logdir="b", given=training(lr=0.1))
    assert_same(best_in("a"), first[0])
    assert_same(best_in("b"), second[0])


def test_the_rate_finder_sweeps_each_run_from_the_start(run, dl, generation):
    finder, rates = dl.LRFinder(1.6, num_steps=3), []
    watcher = callback(generation, on_batch_start=lambda it: rates.append(rate_of(given)))
    for _ in range(2):
        given = training()
        with pytest.raises(KeyboardInterrupt):
            run([0], finder, watcher, given=given)
    assert rates == pytest.approx([0.2, 0.4, 0.8] * 2)


# The best epoch


def test_two_savers_in_one_folder_each_keep_their_epochs(run, dl):
    savers = [
        dl.CheckpointCallback("out"),
        dl.CheckpointCallback("out", "valid", "score", True),
        dl.CheckpointCallback("out", "valid", "score", False),
    ]
    with pytest.warns(BridgeWarning, match="subfolder `by_valid_score`"):
        history = run([2, 1, 4, 3], *savers)
    for folder, epoch in ("out", 2), ("out/by_valid_score", 3), ("out/latest", 4):
        (numbered,) = Path(folder).glob("*[0-9].pth")
        assert_same(weights_in(numbered), history[epoch - 1])
    assert_same(best_in("out"), history[1])
    assert_same(best_in("out/by_valid_score"), history[2])


@pytest.mark.parametrize("generation", [21])
def test_a_saver_of_weights_spares_the_full_files_of_another(run, dl):
    full = dl.CheckpointCallback("out", "valid", "score", True, mode="full")
    history = run([1, 2], full, dl.CheckpointCallback("out", mode="model"))
    assert_same(weights_in("out/train.1_full.pth"), history[0])


@pytest.mark.parametrize(("name", "epoch"), [("dice_loss", 2), ("accuracy01", 3)])
def test_without_minimize_a_metrics_name_says_which_epoch_is_best(run, dl, name, epoch):
    with pytest.warns(BridgeWarning, match="ranked by the"):
        saver = dl.CheckpointCallback("out", "valid", name)
    history = run([2, 1, 4, 3], saver, name=name)
    (numbered,) = Path("out").glob("*[0-9].pth")
    assert_same(best_in("out"), history[epoch - 1])
    assert_same(weights_in(numbered), history[epoch - 1])


def test_without_minimize_a_name_that_does_not_say_is_refused(dl):
    with pytest.raises(UsageError, match=r"(?s)`kappa`.*set `minimize`"):
        dl.CheckpointCallback("out", "valid", "kappa")


@pytest.mark.parametrize("has_saver", [False, True])
def test_load_best_on_end_needs_no_default_saver(run, dl, has_saver):
    given = training()
    savers = [dl.CheckpointCallback("out", "valid", "loss_2", True)] * has_saver
    ranking = {} if has_saver else {"valid_loader": "valid", "valid_metric": "loss_2"}
    with pytest.warns(BridgeWarning, match="loads the best epoch"):
        history = run(
            [2, 1, 3], *savers, given=given, name="loss_2", load_best_on_end=True, **ranking
        )
    assert_same(given["model"], history[1])


# Totals and schedules


@pytest.mark.parametrize("timeit", [False, True])
def test_the_sum_of_all_losses_is_their_sum(dl, timeit):
    given = training(criterion={"a": nn.CrossEntropyLoss(), "b": nn.MultiMarginLoss()})
    losses = [dl.CriterionCallback("logits", "targets", it, criterion_key=it) for it in "ab"]
    area = dl.AUCCallback("logits", "targets")
    runner, total = dl.SupervisedRunner(), dl.MetricAggregationCallback("loss", mode="sum")
    runner.train(**given, callbacks=[*losses, area, total], timeit=timeit)
    for values in (runner.batch_metrics, runner.epoch_metrics["valid"]):
        assert float(values["loss"]) == pytest.approx(float(values["a"] + values["b"]))


def test_a_cycle_that_ends_early_is_reported(run):
    given = scheduled(lambda it: OneCycleLRWithWarmup(it, 4, (0.3, 0.01), warmup_fraction=0.5))
    given["loaders"]["train"] = DataLoader(rows(24), 8)
    with pytest.warns(BridgeWarning, match="cycle of 4 epochs ends early"):
        run([0, 0], given=given)
    assert rate_of(given) == 0.01
