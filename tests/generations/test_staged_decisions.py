"""19.x and 20.x: what is kept, when a run stops and when its rate is cut, by scripted scores."""

import copy
import json
from pathlib import Path

import pytest
import torch
from torch.optim.lr_scheduler import ReduceLROnPlateau, StepLR

from bridge.notices import BridgeWarning
from tests.each_generation import dl_of
from tests.parts import assert_same, training

pytestmark = pytest.mark.usefixtures("folder", "restore_release")
both = pytest.mark.parametrize("release", ["19.11.1", "20.12"])
periodic = pytest.mark.parametrize("release", ["20.6", "20.12"])


def run(dl, scores, callbacks=(), given=None, **more):
    """Validation gives `scores`, and training a better one. Returns each epoch's weights."""
    given, weights = given or training(), []

    class Scripted(dl.Callback):
        def on_batch_end(self, state):
            score = scores[len(weights)] if state.loader_name == "valid" else -1.0
            if hasattr(state, "batch_metrics"):
                state.batch_metrics["score"] = score
            else:
                state.metrics.add_batch_value("score", score)

        def on_epoch_end(self, state):
            weights.append(copy.deepcopy(state.model.state_dict()))

    options = {"num_epochs": len(scores), "main_metric": "score", "logdir": "logs"} | more
    dl.SupervisedRunner().train(**given, callbacks=[Scripted(30), *callbacks], **options)
    return weights


def saved(name, logdir="logs"):
    return torch.load(f"{logdir}/checkpoints/{name}.pth")["model_state_dict"]


def numbered(logdir="logs"):
    return sorted(it.stem for it in Path(logdir, "checkpoints").glob("train.*[0-9].pth"))


@pytest.mark.parametrize("release", ["19.11.1", "20.4.2", "20.12"])
def test_early_stopping_starts_afresh_in_the_next_fold(release):
    dl = dl_of(release)
    stopping = dl.EarlyStoppingCallback(2, "score")
    assert len(run(dl, [2, 1, 3, 3, 3], [stopping])) == 4
    assert len(run(dl, [9, 8, 7, 6, 5], [stopping])) == 5


@both
def test_a_best_score_that_the_user_set_stands(release):
    dl = dl_of(release)
    stopping = dl.EarlyStoppingCallback(2, "score")
    stopping.best_score = 0.5
    assert len(run(dl, [4, 3, 2, 1], [stopping])) == 2


@both
@pytest.mark.parametrize("second", [[9, 8, 9], [0.3, 0.2, 0.3]])
def test_a_reused_saver_keeps_the_best_of_each_fold(release, second):
    dl = dl_of(release)
    saver = dl.CheckpointCallback()
    run(dl, [1, 2, 3], [saver], logdir="one")
    run(dl, second, [saver], logdir="two")
    assert (numbered("one"), numbered("two")) == (["train.1"], ["train.2"])
    listed = json.loads(Path("two/checkpoints/_metrics.json").read_text())
    assert listed["best"]["score"] == pytest.approx(second[1])


@pytest.mark.parametrize("release", ["19.7.4", "19.11.1", "20.12"])
def test_a_reused_iteration_saver_leaves_the_fold_before_alone(release):
    dl = dl_of(release)
    saver = dl.callbacks.IterationCheckpointCallback(1, 7)
    for logdir in ("one", "two"):
        run(dl, [1], [saver], logdir=logdir)
    assert [len(list(Path(it).rglob("*.iter.7.pth"))) for it in ("one", "two")] == [1, 1]


@both
@pytest.mark.parametrize("counts", [(1, 3), (3, 1)])
def test_two_savers_each_keep_their_epochs(release, counts):
    dl = dl_of(release)
    run(dl, [4, 3, 1, 2, 5], [dl.CheckpointCallback(it) for it in counts])
    assert numbered() == ["train.2", "train.3", "train.4"]


@pytest.mark.parametrize(("release", "epochs"), [("19.11.1", 1), ("20.2.4", 3), ("20.12", 2)])
@pytest.mark.parametrize(("score", "is_better"), [(1.5, False), (0.5, True)])
def test_after_a_resume_only_a_better_epoch_replaces_best(release, epochs, score, is_better):
    dl = dl_of(release)
    first = run(dl, [1, 2])
    savers = [dl.CheckpointCallback(resume="logs/checkpoints/last_full.pth")]
    (second,) = run(dl, [score], [*savers, dl.CheckpointCallback(2)], num_epochs=epochs)
    assert_same(saved("best"), second if is_better else first[0])


def test_a_reused_saver_does_not_resume_the_next_fold():
    dl = dl_of("19.11.1")
    expected, saver = run(dl, [1]), dl.CheckpointCallback()
    run(dl, [1], [saver], logdir="one", resume="logs/checkpoints/last_full.pth")
    assert_same(run(dl, [1], [saver], logdir="two")[0], expected[0])


def test_without_numbered_files_best_is_still_the_best():
    dl = dl_of("20.12")
    savers = [dl.IterationCheckpointCallback(), dl.CheckpointCallback(save_n_best=0)]
    weights = run(dl, [2, 1, 3], savers)
    assert_same(saved("best"), weights[1])
    assert_same(saved("last"), weights[2])
    assert numbered() == []


def test_an_iteration_saver_loads_what_it_is_told_to_before_20_05():
    dl, given = dl_of("20.4.2"), training()
    weights = run(dl, [1, 2], [dl.IterationCheckpointCallback(load_on_stage_end="best")], given)
    assert_same(given["model"], weights[0])


@periodic
def test_early_stopping_counts_validations(release):
    dl = dl_of(release)
    callbacks = [dl.PeriodicLoaderCallback(valid=3), dl.EarlyStoppingCallback(2, "score")]
    scores = [it for it in (3, 2, 4, 4, 1) for _ in range(3)]
    assert len(run(dl, scores, callbacks)) == 12


@periodic
def test_a_plateau_counts_validations(release):
    dl, given = dl_of(release), training(lr=0.2)
    scheduler = ReduceLROnPlateau(given["optimizer"], factor=0.5, patience=0)
    scores = [it for it in (3, 2, 4) for _ in range(2)]
    run(dl, [*scores, 0], [dl.PeriodicLoaderCallback(valid=2)], given, scheduler=scheduler)
    assert given["optimizer"].param_groups[0]["lr"] == 0.1


@periodic
def test_an_epoch_without_validation_is_neither_best_nor_ranked(release):
    dl = dl_of(release)
    callbacks = [dl.PeriodicLoaderCallback(valid=2), dl.CheckpointCallback(2)]
    weights = run(dl, [0, 1, 0, 2, 0], callbacks)
    assert_same(saved("best"), weights[1])
    assert numbered() == ["train.2", "train.4"]


@pytest.mark.parametrize("release", ["20.7", "20.12"])
@pytest.mark.parametrize(
    ("rules", "steps"),
    [
        ({"ignore_epochs": [1, 2]}, 2),
        ({"loaders": "train"}, 4),
        ({"loaders": {"train": [3]}}, 1),
        ({"epochs": 2, "ignore_epochs": [4]}, 1),
    ],
)
def test_control_flow_holds_back_a_schedulers_epochs(release, rules, steps):
    dl, given = dl_of(release), training()
    scheduler = StepLR(given["optimizer"], 1)
    gated = dl.ControlFlowCallback(dl.SchedulerCallback(), **rules)
    run(dl, [1] * 4, [gated], given, scheduler=scheduler)
    assert scheduler.last_epoch == steps


def test_control_flow_joins_a_filter_with_its_other_rules():
    dl, heard = dl_of("20.12"), []

    class Listener(dl.Callback):
        def on_epoch_start(self, runner):
            heard.append(runner.epoch)

    gated = dl.ControlFlowCallback(Listener(0), 2, filter_fn=lambda _, epoch, __: epoch > 2)
    run(dl, [1] * 5, [gated])
    assert heard == [4]


def test_a_saver_that_is_off_at_first_keeps_the_best_of_its_epochs():
    dl, given = dl_of("20.12"), training()
    gated = dl.ControlFlowCallback(dl.CheckpointCallback(), ignore_epochs=[1])
    weights = run(dl, [1, 3, 2, 4], [gated], given, load_best_on_end=True)
    assert numbered() == ["train.3"]
    assert_same(given["model"], weights[2])


@pytest.mark.parametrize("kind", [StepLR, ReduceLROnPlateau])
def test_20_03_steps_a_scheduler_after_validation(kind):
    dl, given = dl_of("20.3.1"), training()
    scheduler = kind(given["optimizer"], *[1] * (kind is StepLR))
    run(dl, [1] * 3, given=given, scheduler=scheduler)
    assert scheduler.last_epoch == 3


@pytest.mark.parametrize(
    ("release", "cycle", "warning"),
    [
        ("19.11.1", {"num_steps": 2}, "ends its cycle after epoch 2 of 3"),
        ("20.4.2", {"num_steps": 3}, "ends after epoch 2"),
        ("20.12", {"num_steps": 2}, "ends its cycle after epoch 2 of 3"),
        ("20.12", {"num_steps": 15, "warmup_steps": 5}, "before the warm-up of 5"),
    ],
)
def test_a_cycle_that_does_not_fit_its_stage_is_reported(release, cycle, warning):
    from bridge.contrib.schedulers import OneCycleLRWithWarmup

    dl, given = dl_of(release), training()
    with pytest.warns(BridgeWarning, match=warning):
        run(dl, [1] * 3, given=given, scheduler=OneCycleLRWithWarmup(given["optimizer"], **cycle))


def test_a_stop_that_counted_the_first_epoch_is_reported():
    dl = dl_of("19.11.1")
    with pytest.warns(BridgeWarning, match="an epoch sooner"):
        assert len(run(dl, [3, 2, 1], [dl.EarlyStoppingCallback(1, "score")])) == 1
