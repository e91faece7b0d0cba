"""The metric callbacks in real runs, where Catalyst crashed or needs an optional library."""

import os
import sys

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn, tensor
from torch.utils.data import DataLoader, TensorDataset

from bridge.compat import v19, v20, v21, v22
from bridge.errors import UsageError

# The model passes these through, so it predicts the classes 0, 1, 0, 1, 1.
LOGITS = tensor([[2.0, 0.0], [0.0, 1.0], [1.0, 0.5], [-1.0, 3.0], [0.2, 0.4]])
LABELS = tensor([0, 1, 1, 1, 0])


def frozen_run(generation, callbacks, logdir=None, drop_last=False):
    """One epoch in batches of 2, 2 and 1. Gives the runner."""
    model = nn.Linear(2, 2, bias=False)
    nn.init.eye_(model.weight)
    dataset = TensorDataset(LOGITS, LABELS)
    runner = generation.dl.SupervisedRunner()
    runner.train(
        model=model,
        criterion=nn.CrossEntropyLoss(),
        optimizer=torch.optim.SGD(model.parameters(), lr=0),
        loaders={
            "train": DataLoader(dataset, batch_size=2, drop_last=drop_last),
            "valid": DataLoader(dataset, batch_size=2),
        },
        callbacks=callbacks,
        logdir=logdir and str(logdir),
        num_epochs=1,
    )
    return runner


def image_tags(folder):
    return EventAccumulator(str(folder)).Reload().Tags()["images"]


@pytest.mark.parametrize("generation", [v21, v22], ids=["21", "22"])
def test_scikit_learn_metrics_by_batch_and_by_loader(generation):
    keys = {"y_pred": "guess", "y_true": "targets"}
    callbacks = [
        generation.dl.BatchTransformCallback(
            lambda logits: logits.argmax(1), "on_batch_end", input_key="logits", output_key="guess"
        ),
        generation.dl.SklearnBatchCallback(keys, "accuracy_score", "right"),
        generation.dl.SklearnLoaderCallback(keys, "recall_score", "recall", pos_label=0),
    ]

    values = frozen_run(generation, callbacks).epoch_metrics["valid"]

    assert (values["right"], values["recall"]) == pytest.approx((3 / 5, 1 / 2))


@pytest.mark.parametrize(("drop_last", "expected"), [(False, 1.0), (True, 0.8)])
def test_an_estimator_is_fitted_on_the_rows_that_were_served(drop_last, expected):
    nearest = "sklearn.neighbors.KNeighborsClassifier"
    callbacks = [
        v22.dl.SklearnModelCallback("logits", "targets", "train", "valid", nearest, n_neighbors=1),
        v22.dl.ControlFlowCallbackWrapper(
            v22.dl.AccuracyCallback("sklearn_predict", "targets"), loaders="valid"
        ),
    ]

    values = frozen_run(v22, callbacks, drop_last=drop_last).epoch_metrics["valid"]

    assert values["accuracy01"] == pytest.approx(expected)


def test_confusion_matrix_of_22_reaches_tensorboard(tmp_path):
    callback = v22.dl.ConfusionMatrixCallback(
        "logits", "targets", class_names=["no", "yes"], plot_params={"figsize": 2, "fontsize": 6}
    )

    frozen_run(v22, [callback], tmp_path)

    assert callback.confusion_matrix.compute().tolist() == [[1, 1], [1, 2]]
    [tag] = image_tags(tmp_path / "tensorboard" / "valid")
    assert tag.startswith("confusion_matrix")


def test_confusion_matrix_of_21_reaches_tensorboard(tmp_path):
    callback = v21.dl.ConfusionMatrixCallback(
        "logits", "targets", num_classes=2, normalized=True, plot_params={"figsize": 4}
    )

    frozen_run(v21, [callback], tmp_path)

    assert callback.confusion_matrix.compute()[1].tolist() == pytest.approx([1 / 3, 2 / 3])
    [tag] = image_tags(tmp_path / "tensorboard" / "valid")
    assert tag.startswith("confusion_matrix")


@pytest.mark.parametrize("generation", [v19, v20], ids=["19", "20"])
def test_confusion_matrix_before_21_reaches_tensorboard(generation, tmp_path):
    callback = generation.dl.ConfusionMatrixCallback(
        num_classes=2, plot_params={"figsize": 2, "fontsize": 6}
    )

    frozen_run(generation, [callback], tmp_path)

    assert callback.confusion_matrix.value().tolist() == [[1, 1], [1, 2]]
    assert image_tags(tmp_path / "valid_log") == ["confusion_matrix/epoch"]


def test_label_map_scores_and_auc_of_labels_in_19(tmp_path):
    from bridge.compat.v19.dl.callbacks.metrics.dice import MulticlassDiceMetricCallback
    from bridge.compat.v19.dl.callbacks.metrics.iou import MulticlassIOUMetricCallback

    callbacks = [
        MulticlassDiceMetricCallback(class_names={1: "yes"}, class_prefix="dice"),
        MulticlassIOUMetricCallback(class_names=["no", "yes"], class_prefix="iou"),
        v19.dl.AUCCallback(),
    ]

    values = frozen_run(v19, callbacks, tmp_path).state.metrics.epoch_values["valid"]

    expected = {"dice_yes": 2 / 3, "dice_mean": 7 / 12, "iou_no": 1 / 3, "iou_yes": 1 / 2}
    expected |= {"jaccard_mean": 5 / 12, "auc/class_0": 5 / 6, "auc/class_1": 1}
    assert {name: values[name] for name in expected} == pytest.approx(expected)


def test_a_missing_key_is_reported_with_the_nearest_one():
    with pytest.raises(UsageError, match=r"AccuracyCallback reads `logit`(?s:.*)`logits`"):
        frozen_run(v22, [v22.dl.AccuracyCallback("logit", "targets")])


def test_the_environment_turns_on_per_class_values(python, folder):
    script = "from bridge.compat.v22 import dl; print(dl.AUCCallback('a', 'b').metric.__dict__)"
    (folder / "script.py").write_text(script)
    environment = os.environ | {"CATALYST_COMPUTE_PER_CLASS_METRICS": "1"}

    printed = python.run([sys.executable, "script.py"], folder, environment).stdout

    assert "'compute_per_class_metrics': True" in printed
