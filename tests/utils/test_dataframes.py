"""What Catalyst's table helpers crashed on. The rest is in the `table_files` cases."""

import numpy as np
import pandas as pd
import pytest
from bridge.compat.v19.utils import dataset
from bridge.compat.v19.utils.pandas import dataframe_to_list, read_csv_data
from bridge.compat.v22.contrib import utils

from bridge.errors import UsageError
from bridge.notices import BridgeWarning


def test_tags_are_mapped_when_a_part_has_no_file(tmp_path):
    (tmp_path / "train.csv").write_text("tag\ncat\n")
    labelled = {"tag2class": {"cat": 4}, "tag_column": "tag", "class_column": "class"}

    _, *parts = read_csv_data(in_csv_train=tmp_path / "train.csv", **labelled)

    assert parts == [[{"tag": "cat", "class": 4}], [], []]


@pytest.mark.parametrize("files", [{}, {"in_csv": "a.csv", "in_csv_valid": "b.csv"}])
def test_one_kind_of_source_is_needed(files):
    with pytest.raises(UsageError, match="either in_csv"):
        read_csv_data(**files)


def test_upsampled_rows_can_be_listed():
    with pytest.warns(BridgeWarning, match="with replacement"):
        rows = dataset.balance_classes(pd.DataFrame({"label": [0, 1, 1]}), how="upsampling")

    assert dataframe_to_list(rows) == [{"label": label} for label in (0, 0, 1, 1)]


def test_a_report_covers_two_classes_and_beta():
    scores = np.array([[0.9, 0.1], [0.4, 0.6], [0.45, 0.55], [0.2, 0.8]])

    report = utils.get_classification_report(np.array([0, 0, 1, 1]), scores.argmax(1), scores, 2)

    assert report.loc["macro", "auc"] == pytest.approx(3 / 4)
    assert report.loc["macro", "f-beta"] == pytest.approx((5 / 9 + 10 / 11) / 2)


def test_thresholds_are_found_for_float32_scores():
    scores = np.array([[0.1, 0.9], [0.2, 0.7]], np.float32)
    labels = np.array([[0, 1], [1, 0]])

    _, cuts = utils.get_best_multilabel_thresholds(scores, labels, lambda a, b: np.mean(a == b))

    np.testing.assert_array_equal(scores > cuts, labels)
