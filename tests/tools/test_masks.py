"""Pictures of masks, against colours worked out by hand."""

import importlib

import imageio.v3 as imageio
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.utils.data import DataLoader

from bridge import releases
from bridge.compat import v19, v20
from bridge.errors import UsageError
from bridge.notices import BridgeWarning

KEYS = {"input_key": "features", "output_key": "logits"}
IMAGENET_MEAN = torch.tensor([0.485, 0.456, 0.406])
RED, BLUE = torch.tensor([1.0, 0, 0]), torch.tensor([0, 0, 1.0])


class Thirds(nn.Module):
    """Channel 0 on the left third, channel 1 on the right third."""

    def forward(self, features):
        logits = torch.full((len(features), 2, 32, 96), -1.0)
        logits[:, 0, :, :32] = logits[:, 1, :, 64:] = 0.1
        return logits


def infer(compat, callback, **more):
    truth = torch.zeros(2, 32, 96)
    samples = [{"features": torch.zeros(3, 32, 96), "targets": truth, "id": it} for it in "abc"]
    loaders = {"infer": DataLoader(samples, batch_size=2)}
    compat.dl.SupervisedRunner().infer(
        model=Thirds(), loaders=loaders, callbacks=[callback], **more
    )


def thirds(source):
    return torch.from_numpy(imageio.imread(source)[16, 16::32] / 255).float()


def assert_colours(source, *expected):
    torch.testing.assert_close(thirds(source), torch.stack(expected), atol=0.02, rtol=0)


@pytest.mark.parametrize("release", ["19.11.1", "20.02.4", "20.03", "20.12"])
def test_each_sample_is_written_with_its_masks_tinted(release, folder):
    releases.select(releases.find(release))
    compat = {19: v19, 20: v20}[releases.installed().generation]
    kind = importlib.import_module(f"{compat.__name__}.dl.callbacks.inference").InferMaskCallback
    infer(compat, kind("out", "masks", **KEYS, name_key="id", mask_strength=0.25))
    written = sorted(path.name for path in (folder / "out/masks/infer").iterdir())
    assert written == ["a.jpg", "b.jpg", "c.jpg"]
    dimmed = 0.75 * IMAGENET_MEAN
    assert_colours("out/masks/infer/c.jpg", dimmed + RED / 4, dimmed, dimmed + BLUE / 4)


def test_the_given_mean_restores_the_image():
    callback = v19.dl.InferMaskCallback("out", **KEYS, mean=[0.8] * 3, threshold=0.9)
    with pytest.warns(BridgeWarning, match="now uses `mean`"):
        infer(v19, callback)
    assert_colours("out/infer/000002.jpg", *[torch.full([3], 0.4)] * 3)


def test_the_first_releases_can_dump_each_channel():
    releases.select(releases.find("19.07"))
    callback = v19.dl.InferMaskCallback("out", **KEYS, threshold=0.5, dump_mask=True)
    infer(v19, callback)
    assert_colours("out/infer/000000_1.jpg", torch.zeros(3), torch.zeros(3), torch.ones(3))
    assert thirds("out/infer/000000.jpg")[[0, 2]].argmax(1).tolist() == [0, 2]


def test_without_a_folder_nothing_runs():
    with pytest.raises(UsageError, match="out_dir"):
        infer(v19, v19.dl.InferMaskCallback(**KEYS))


@pytest.mark.parametrize(("shown", "left_is_tinted"), [(None, True), ([1], False)])
def test_drawn_masks_keep_each_classs_colour(shown, left_is_tinted):
    from bridge.compat.v20.contrib.callbacks.draw_masks_callback import DrawMasksCallback

    callback = DrawMasksCallback("logits", input_mask_key="targets", mask2show=shown)
    infer(v20, callback, logdir="logs")
    board = EventAccumulator("logs/infer_log/images").Reload()
    (predicted,), (true,) = (board.Images(f"images {it}") for it in ("Prediction", "Ground Truth"))
    left, middle, right = thirds(predicted.encoded_image_string)
    torch.testing.assert_close(right, 0.7 + 0.3 * BLUE, atol=0.01, rtol=0)
    torch.testing.assert_close(
        left, 0.7 + 0.3 * RED if left_is_tinted else middle, atol=0.01, rtol=0
    )
    assert_colours(true.encoded_image_string, middle, middle, middle)


def test_drawn_masks_apply_softmax_when_asked():
    from bridge.compat.v20.contrib.callbacks.draw_masks_callback import DrawMasksCallback

    with pytest.warns(BridgeWarning, match="now applies Softmax2d"):
        callback = DrawMasksCallback("logits", activation="Softmax2d", threshold=0.6)
    infer(v20, callback, logdir="logs")
    (drawn,) = EventAccumulator("logs/infer_log/images").Reload().Images("images Prediction")
    # The logit 0.1 is below the threshold, and its softmax of 0.75 above.
    assert thirds(drawn.encoded_image_string)[0].tolist() == pytest.approx([1, 0.7, 0.7], abs=0.01)
