import random
import sys

import albumentations
import numpy as np
import pytest
import torch
from bridge.compat.v20.contrib.data import cv

IMAGE = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)


@pytest.mark.parametrize("seed", range(8))
def test_the_rotation_label_says_how_to_undo_it(seed):
    random.seed(seed)
    _, turns, flips, following = (
        random.random(),
        random.randint(0, 3),
        random.random() < 0.5,
        random.random(),
    )
    random.seed(seed)

    sample = cv.RotateMixin(targets_key="y", one_hot_classes=3)({"image": IMAGE, "y": 2})

    unflipped = np.fliplr(sample["image"]) if flips else sample["image"]
    assert np.array_equal(np.rot90(unflipped, -turns), IMAGE)
    assert sample["rotation_factor"] == turns + 4 * flips
    assert sample["class_rotation_y_one_hot"].argmax() == 16 + turns + 4 * flips
    assert random.random() == following


def test_a_conversion_says_that_it_needs_albumentations(python, tmp_path):
    script = """
import sys
sys.modules["albumentations"] = None
from bridge.compat.v20.contrib.data import cv
cv.ImageToTensor()(image=None)
"""
    (tmp_path / "script.py").write_text(script)
    done = python.run([sys.executable, "script.py"], tmp_path)
    assert "MissingExtraError: ImageToTensor needs `albumentations`" in done.stderr


def test_the_conversions_are_steps_of_a_pipeline():
    steps = albumentations.Compose([albumentations.HorizontalFlip(p=1), cv.ImageToTensor()])

    sample = steps(image=IMAGE, mask=IMAGE[..., :1])

    assert sample["image"].tolist() == IMAGE[:, ::-1].transpose(2, 0, 1).tolist()
    assert (sample["mask"].shape, sample["mask"].dtype) == ((1, 2, 3), torch.float32)
    assert cv.TensorToImage()(image=torch.full((2, 3), 2.0))["image"].tolist() == [[[1]] * 3] * 2


def test_a_blur_is_noted_by_its_size():
    image = np.pad(np.full((1, 1), 144, np.uint8), 4)
    random.seed(1)
    np.random.seed(0)

    sample = cv.BlurMixin()({"image": image})

    size = 1 + np.random.RandomState(0).randint(6)
    assert sample["blur_factor"] == size
    assert np.count_nonzero(sample["image"]) == size**2
