import pickle

import numpy as np
import pytest
from bridge.compat.v22.contrib import data as contrib

from bridge.compat.v19 import data as data19
from bridge.compat.v22 import data
from bridge.errors import UsageError
from bridge.notices import BridgeWarning


def test_a_dataset_with_default_functions_can_be_sent_to_workers():
    dataset = contrib.ListDataset([{"a": 1}], contrib.LambdaReader("a", "b"))

    assert pickle.loads(pickle.dumps(dataset))[0] == {"b": 1}


def test_one_hot_works_with_the_default_dtype():
    assert contrib.ScalarReader("y", one_hot_classes=3)({"y": 2})["y"].tolist() == [0, 0, 1]


@pytest.mark.parametrize("label", [-1, 3, 0.5, None])
def test_one_hot_refuses_what_is_no_class(label):
    with pytest.raises(UsageError, match="not one of 3 classes"):
        contrib.ScalarReader("y", one_hot_classes=3)({"y": label})


def test_a_flipped_image_becomes_a_tensor():
    flipped = np.array([[0, 255]], np.uint8)[:, ::-1]

    assert contrib.ImageToTensor()(flipped).tolist() == [[[1, 0]]]


def test_any_number_of_equally_long_datasets_merge():
    assert contrib.MergeDataset([{"a": 1}])[0] == {"a": 1}
    with pytest.raises(UsageError, match=r"\[1, 2\]"):
        contrib.MergeDataset([{}], [{}, {}])


def test_a_transform_for_one_side_is_used():
    with pytest.warns(BridgeWarning, match="its own transform"):
        views = data.SelfSupervisedDatasetWrapper([(-1, 0)], abs, transform_left=str)

    assert views[0] == (-1, "-1", 1, 0)


def test_a_transform_does_not_pile_up_in_the_cache():
    doubling = data19.Augmentor("x", lambda it: it * 2)
    with pytest.warns(BridgeWarning, match="transforms a copy"):
        dataset = data19.ListDataset([{"x": 1}], dict, doubling, cache_prob=1)

    assert [dataset[0]["x"] for _ in range(3)] == [2, 2, 2]
