"""Where metrics crashed, ignored a setting or misled in Catalyst. The parity tables do the rest."""

import math
import pickle
import warnings

import pytest
import torch
from bridge.compat.v19.dl import meters
from bridge.compat.v19.dl.utils import criterion
from torch import tensor

from bridge.compat.v22 import metrics
from bridge.errors import UsageError
from bridge.notices import BridgeWarning

SCORES = tensor([[0.9, 0.1, 0.0], [0.2, 0.5, 0.3], [0.6, 0.3, 0.1], [0.1, 0.2, 0.7]])
LABELS = tensor([0, 2, 2, 2])
MARKS = torch.eye(3)[LABELS]


def test_a_weighted_auc_of_several_labels_to_a_row_is_reported():
    area = metrics.AUCMetric()
    area.update(*[torch.tensor([[1.0, 1], [1, 1], [1, 1], [0, 0]])] * 2)
    with pytest.warns(BridgeWarning, match="is no average"):
        assert area.compute_key_value()["auc/_weighted"] == 1.5


def test_top_k_accuracy_of_19_is_a_percentage_for_every_k():
    assert torch.cat(criterion.accuracy(SCORES, LABELS, topk=(1, 2, 5))).tolist() == [50, 75, 100]


def test_accuracy_takes_a_vector_of_predicted_labels():
    assert metrics.accuracy(tensor([0, 2, 1, 2]), LABELS)[0].item() == 0.75


def test_a_threshold_of_zero_is_applied():
    logits, truth = tensor([[0.3, -2.0], [-0.1, 4.0]]), tensor([[1, 0], [1, 1]])

    with pytest.warns(BridgeWarning, match="threshold=0"):
        assert criterion.accuracy(logits, truth, threshold=0.0)[0].item() == 0.75


def test_additive_metric_takes_losses_without_keeping_their_graphs():
    metric, weight = metrics.AdditiveMetric(), tensor(1.0, requires_grad=True)
    metric.update(weight * 1, 3)
    metric.update(weight * 5, 1)

    mean, std = metric.compute()

    assert (mean.item(), std.item()) == (2, 2)
    assert not mean.requires_grad


def test_precision_and_recall_honour_prefix_and_suffix():
    with pytest.warns(BridgeWarning, match="ignored `prefix` and `suffix`"):
        metric = metrics.MulticlassPrecisionRecallF1SupportMetric(
            prefix="a_", suffix="_z", compute_per_class_metrics=True
        )

    of_batch = metric.update_key_value(SCORES, LABELS)

    assert of_batch["a_precision_z/_micro"] == 0.5
    assert metric.compute_key_value()["a_support_z/class_02"] == 3
    assert all(name.startswith("a_") for name in of_batch)


@pytest.mark.parametrize("announced", [0, 2, 4, 9])
def test_collected_rows_do_not_depend_on_the_announced_length(announced):
    metric, buffer = metrics.AccumulativeMetric(keys=["x"]), torch.zeros(2)
    metric.reset(announced, announced)
    for _ in range(2):
        metric.update(x=buffer.add_(1))

    assert metric.compute()["x"].tolist() == [1, 1, 2, 2]


def test_a_loader_that_serves_part_of_its_dataset_is_scored_on_that_part():
    metric = metrics.FunctionalLoaderMetric(lambda x: x.mean(), "mean", ["x"])
    metric.reset(1, 5)
    metric.update(x=tensor([1.0, 3.0]))

    with pytest.warns(BridgeWarning, match="uninitialised"):
        assert metric.compute_key_value() == {"mean": 2}


@pytest.mark.parametrize(
    ("metric", "name"),
    [
        (metrics.AUCMetric(), "auc"),
        (metrics.R2Squared(), "r2squared"),
        (metrics.DiceMetric(weights=[1, 2]), "dice/_weighted"),
        (metrics.CMCMetric("e", "l", "q"), "cmc01"),
        (metrics.AccuracyMetric(), "accuracy01"),
        (metrics.FunctionalLoaderMetric(max, "most", ["x"]), "most"),
        (metrics.MulticlassPrecisionRecallF1SupportMetric(), "f1/_weighted"),
    ],
)
def test_a_metric_of_no_batch_is_nan_also_in_another_process(metric, name):
    assert math.isnan(pickle.loads(pickle.dumps(metric)).compute_key_value()[name])


def test_auc_leaves_its_arguments_alone():
    scores, truth = SCORES[:, 2].clone(), MARKS[:, 2].clone()

    assert metrics.auc(scores, truth).tolist() == [1]
    assert scores.shape == truth.shape == (4,)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_metrics_take_half_precision(dtype):
    area, dice = metrics.AUCMetric(), metrics.DiceMetric()
    area.update(SCORES[:, 2].to(dtype), MARKS[:, 2])
    more_than_half_can_count = torch.ones(1, 1, 70_000, dtype=dtype)

    assert area.compute_key_value()["auc"] == 1
    assert dice.update(more_than_half_can_count, more_than_half_can_count).tolist() == [1]


def test_overlap_takes_boolean_masks():
    assert metrics.iou(SCORES, MARKS.bool(), threshold=0.5, mode="micro").item() == pytest.approx(
        0.4
    )


def test_auc_meter_takes_a_batch_of_one():
    meter = meters.AUCMeter()
    for score, truth in ((0.9, 1), (0.8, 0), (0.7, 1), (0.1, 0)):
        meter.add(tensor([score]), tensor([truth]))

    assert meter.value()[0] == 0.75


def test_a_confusion_matrix_outlives_a_reset():
    metric = metrics.ConfusionMatrixMetric(3)
    matrix = metric(SCORES, LABELS[:, None])
    metric.reset()

    assert matrix.tolist() == [[1, 0, 0], [0, 0, 0], [1, 1, 1]]


def multiclass(**options):
    return metrics.MulticlassPrecisionRecallF1SupportMetric(**options).update


def multilabel():
    return metrics.MultilabelPrecisionRecallF1SupportMetric().update


def map_at_3(scores, marks):
    return metrics.mean_average_precision(scores, marks, [3])


@pytest.mark.parametrize(
    ("call", "misleading", "sound", "words"),
    [
        (multilabel(), (SCORES, MARKS), (SCORES > 0.5, MARKS), "not all 0 or 1"),
        (multiclass(), (SCORES[:, :1], LABELS), (SCORES, LABELS), "single column"),
        (multiclass(num_classes=2), (LABELS, LABELS), (LABELS // 2, LABELS // 2), "higher labels"),
        (metrics.accuracy, (SCORES[:, :1], LABELS), (MARKS[:, :1], LABELS), "whole numbers"),
        (metrics.auc, (SCORES, MARKS), (SCORES[:, 0], MARKS[:, 0]), "AUC is NaN"),
        (map_at_3, (SCORES, MARKS.long()), (SCORES, MARKS), "pass float targets"),
        (metrics.r2_squared, (SCORES[:, :1], LABELS), (SCORES[:, 0], LABELS), "same shape"),
        (metrics.R2Squared().update, (SCORES, MARKS), (SCORES[:, 0], LABELS), "flatten"),
        (criterion.accuracy, (SCORES, MARKS), (SCORES, MARKS, (1,), 0.5), "set `threshold`"),
        (criterion.mean_average_accuracy, (SCORES, MARKS), (SCORES, LABELS), "vector of labels"),
    ],
)
def test_only_input_that_gives_a_misleading_number_draws_a_notice(call, misleading, sound, words):
    with warnings.catch_warnings():
        warnings.simplefilter("error", BridgeWarning)
        call(*sound)
    with pytest.warns(BridgeWarning, match=words):
        call(*misleading)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: metrics.accuracy(SCORES, MARKS), "one label per sample"),
        (lambda: metrics.dice(SCORES, LABELS), r"shape \(4, 3\), but the targets \(4,\)"),
        (lambda: metrics.dice(SCORES, MARKS, mode="marco"), "did you mean `macro`"),
        (lambda: metrics.dice(SCORES, MARKS, mode="weighted"), "each of 3 classes"),
        (lambda: metrics.IOUMetric(class_names=["a"]).update(SCORES, MARKS), "`class_names`"),
        (lambda: metrics.trevsky(SCORES, MARKS, alpha=2), "between 0 and 1"),
        (lambda: metrics.multilabel_accuracy(SCORES, SCORES, 0.5), "all 0 or 1"),
        (lambda: multiclass(num_classes=2)(SCORES, LABELS), "a batch has 3"),
        (lambda: metrics.ConfusionMatrixMetric(3).update(SCORES, LABELS + 1), "from 0 to 2"),
        (lambda: metrics.FunctionalBatchMetric(abs, "size").update(4, LABELS), "one number"),
    ],
)
def test_bad_input_is_explained(call, words):
    with pytest.raises(UsageError, match=words):
        call()
