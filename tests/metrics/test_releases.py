"""Metrics of the releases from 19.06 to 21.12 where Catalyst crashed, or where bridge warns."""

import math
import pickle
from functools import partial
from operator import methodcaller
from types import SimpleNamespace

import pytest
import torch
from torch import tensor

from bridge import releases
from bridge.compat import v19, v20, v21
from bridge.errors import UsageError
from bridge.generations.v20.metrics import wrappers
from bridge.notices import BridgeWarning

SCORES = tensor([[0.9, 0.5, 0.1], [0.2, 0.4, 0.8]])
RELEVANT = tensor([[0.0, 1.0, 0.0], [0.0, 0.0, 1.0]])  # found second, and first


@pytest.fixture
def on():
    """Puts a release in force, and gives its `catalyst`."""
    before = releases.installed()

    def select(name):
        releases.select(release := releases.find(name))
        return {19: v19, 20: v20, 21: v21}[release.generation]

    yield select
    releases.select(before)


def published(callback, logits, targets, loaders=("valid",)):
    """All that a 19.x or 20.x callback publishes in an epoch of one batch a loader."""
    state = SimpleNamespace(output={"logits": logits}, input={"targets": targets})
    state.batch_metrics, state.loader_metrics, state.epoch_metrics = {}, {}, {}
    state.metrics = SimpleNamespace(epoch_values=dict.fromkeys(loaders, state.loader_metrics))
    for state.loader_name in loaders:
        for event in ("on_loader_start", "on_batch_end", "on_loader_end"):
            getattr(callback, event)(state)
    callback.on_epoch_end(state)
    values = state.batch_metrics | state.loader_metrics | state.epoch_metrics
    return pytest.approx({name: float(value) for name, value in values.items()})


@pytest.mark.parametrize(("release", "depths"), [("19.08.3", [1, 3, 5]), ("19.08.4", [1, 3])])
def test_default_depths_once_reached_the_number_of_classes(on, release, depths):
    assert on(release).dl.AccuracyCallback(num_classes=5).list_args == depths


def test_dice_of_two_on_empty_masks_is_announced(on):
    callback = on("20.03").dl.DiceCallback(threshold=1)
    with pytest.warns(BridgeWarning, match="Dice is 2"):
        assert published(callback, SCORES, RELEVANT * 0) == {"dice": 2}


def test_classwise_iou_works_after_20_07(on):
    callback = on("20.11").dl.ClasswiseIouCallback(num_classes=3, threshold=0.3, activation=None)
    images = SCORES[..., None, None], RELEVANT[..., None, None]
    assert published(callback, *images) == {"iou_0": 0, "iou_1": 1 / 2, "iou_2": 1}


def test_f1_callback_of_20_11_pools_as_before(on):
    callback = on("20.11").dl.F1ScoreCallback(threshold=0.3, activation=None)
    assert published(callback, SCORES, RELEVANT) == {"f1_score": 2 * 2 / (4 + 2)}


@pytest.mark.parametrize("release", ["20.10", "20.12"])
def test_mrr_is_the_mean_of_the_rows(on, release):
    assert published(on(release).dl.MRRCallback(), SCORES, RELEVANT) == {"mrr": 3 / 4}


def test_mrr_takes_depths(on):
    callback = on("20.12").dl.MRRCallback(topk=[1, 2])
    assert published(callback, SCORES, RELEVANT) == {"mrr01": 1 / 2, "mrr02": 3 / 4}


def test_multilabel_accuracy_without_a_threshold_uses_one_half(on):
    callback = on("20.12").dl.MultiLabelAccuracyCallback(activation=None)
    assert published(callback, SCORES, RELEVANT) == {"multilabel_accuracy": 4 / 6}


def test_class_args_name_the_classes_without_per_class(on):
    callback = on("20.12").dl.IouCallback(
        activation=None, threshold=0.3, class_args=["_a", "_b", "_c"]
    )
    expected = {"iou_a": 0, "iou_b": 1 / 2, "iou_c": 1, "iou": 1 / 2, "iou/mean": 1 / 2}
    assert published(callback, SCORES, RELEVANT) == expected


def test_perplexity_ignores_index_zero_when_told(on):
    with pytest.warns(BridgeWarning, match="raises 2"), pytest.warns(match="ignore_index=0"):
        callback = on("20.12").dl.PerplexityCallback(ignore_index=0)
    logits = tensor([[9.0, 0.0], [0.0, 0.0]])
    assert published(callback, logits, tensor([0, 1])) == {"perplexity": 2 ** math.log(2)}


@pytest.mark.parametrize(
    "keys",
    [
        {"input_key": ["targets"], "output_key": ["logits"]},
        {"input_key": {"targets": "logits"}, "output_key": {"logits": "targets"}},
    ],
)
def test_a_loader_metric_takes_one_listed_or_renamed_key(on, keys):
    dl = on("20.12").dl
    callback = dl.LoaderMetricCallback(
        "m", lambda logits, targets: (logits * targets).sum(), **keys
    )
    assert published(callback, SCORES, RELEVANT) == {"m": 0.5 + 0.8}


def test_a_string_key_beside_a_list_is_refused(on):
    with pytest.raises(UsageError, match="two strings"):
        on("20.12").dl.MetricCallback("m", max, input_key=["targets"])


# Each point's nearest neighbour has its label, except that of 5.5, which lies beside class 1.
POINTS = tensor([[0.0], [1.0], [4.0], [4.2], [5.5], [9.0], [9.1]])
LABELS = tensor([0, 0, 1, 1, 2, 2, 2])


@pytest.mark.parametrize("release", ["20.01.1", "20.11"])
def test_knn_leaves_one_out(on, release):
    contrib = on(release).contrib
    place = contrib.dl.callbacks.knn if release == "20.11" else contrib.callbacks.knn
    callback = place.KNNMetricCallback(num_classes=3, metric_fn="recall", num_neighbors=1)
    expected = {"knn": 8 / 9, "knn/0": 1, "knn/1": 1, "knn/2": 2 / 3}
    assert published(callback, POINTS, LABELS) == expected


def test_knn_scores_one_loader_against_another(on):
    callback = on("20.11").contrib.dl.callbacks.knn.KNNMetricCallback(
        num_classes=3, cv_loader_names={"train": ["valid"]}, metric_fn="accuracy", num_neighbors=1
    )
    values = published(callback, POINTS, LABELS, loaders=("train", "valid"))
    assert values == {"knn": 6 / 7, "train_valid_cv_knn": 1}


def test_the_bare_name_is_left_out_without_depth_one(on):
    metric = on("21.09").metrics.AccuracyMetric(topk_args=[2])
    assert metric.update_key_value(SCORES, tensor([1, 0])) == {"accuracy02": 1 / 2}


def test_map_that_cuts_rows_is_announced(on):
    with pytest.warns(BridgeWarning, match="first k rows"):
        assert on("20.12").metrics.mean_avg_precision(SCORES, RELEVANT, [1]) == [1 / 2]


def test_an_estimator_of_21_is_named_from_inside_scikit_learn(on):
    dl = on("21.12").dl
    callback = dl.SklearnModelCallback("x", "y", "train", "valid", "svm.SVC", C=3)
    assert (callback.model_fabric_fn().C, callback.order) == (3, 20)
    assert isinstance(callback, dl.Callback)


@pytest.mark.parametrize(
    ("release", "name", "arguments"),
    [
        ("20.12", "DiceCallback", ()),
        ("20.12", "AUCCallback", ()),
        ("20.09", "AccuracyCallback", ()),
        ("21.03", "DiceCallback", ("scores", "masks")),
        ("21.12", "CriterionCallback", ("logits", "targets", "loss")),
    ],
)
def test_callbacks_pickle_for_other_processes(on, release, name, arguments):
    callback = getattr(on(release).dl, name)(*arguments)
    assert type(pickle.loads(pickle.dumps(callback))) is type(callback)


def test_counts_of_no_rows_are_zero(on):
    nothing = torch.zeros(0)
    assert on("21.12").metrics.get_binary_statistics(nothing, nothing) == (0,) * 5


def test_a_stored_callback_of_20_12_still_names_its_classes(on):
    """Earlier pickles hold this partial, whose first argument read each score."""
    callback = on("20.12").dl.IouCallback(activation=None, threshold=0.3, per_class=True)
    callback.metric = partial(wrappers._by_class, methodcaller("item"), *callback.metric.args)
    expected = {"iou/class_00": 0, "iou/class_01": 1 / 2, "iou/class_02": 1}
    assert published(callback, SCORES, RELEVANT) == expected | {"iou": 1 / 2, "iou/mean": 1 / 2}
