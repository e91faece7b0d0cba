"""Pictures of predicted masks over their images."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from bridge.base.extras import require
from bridge.base.files import replacing
from bridge.base.state import Stateful, keys
from bridge.callbacks.base import BaseCallback
from bridge.descriptions.decisions import Observer
from bridge.errors import UsageError
from bridge.notices import notify
from bridge.utils.images import IMAGENET_MEAN, IMAGENET_STD, tensor_to_ndimage

Statistics = Sequence[float] | np.ndarray | None


def label_map(regions: np.ndarray, channels: Iterable[int] | None = None) -> np.ndarray:
    """One plus the last of `channels` whose region holds a pixel, or 0."""
    labels = np.zeros(regions.shape[1:], np.int32)
    for channel in range(len(regions)) if channels is None else channels:
        labels[regions[channel]] = channel + 1
    return labels


def coloured(labels: np.ndarray, image: np.ndarray | None = None, **options: Any) -> np.ndarray:
    """A colour for each label, over `image` in grey if there is one."""
    colours = require("skimage.color", "drawing masks")
    return colours.label2rgb(labels, image, bg_label=0, **options)


def write_jpeg(path: str, picture: np.ndarray) -> None:
    """`picture` holds values from 0 to 1."""
    pixels = (picture * 255).clip(0, 255).round().astype(np.uint8)
    with replacing(path) as stream:
        require("imageio.v2", "InferMaskCallback").imwrite(stream, pixels, format="jpg")


class _HasTensors(Protocol):
    input: Any
    output: Any


class MaskWriting(Stateful, BaseCallback):
    """Writes `{out_dir}/{out_prefix}/{loader}/{name or count}.jpg` for every sample."""

    _state_keys = keys("counter")
    _needs_whole_loader = True  # ranks would number their own samples, and overwrite each other's

    def __init__(
        self,
        out_dir: str | None = None,
        out_prefix: str | None = None,
        input_key: str | None = None,
        output_key: str | None = None,
        name_key: str | None = None,
        mean: Statistics = None,
        std: Statistics = None,
        threshold: float | None = 0.5,
        mask_strength: float = 0.5,
        mask_type: str = "soft",
    ) -> None:
        if input_key is None or output_key is None:
            raise UsageError("InferMaskCallback needs both `input_key` and `output_key`")
        self.out_dir, self.out_prefix = out_dir, out_prefix
        self.input_key, self.output_key, self.name_key = input_key, output_key, name_key
        self.mean = np.array(IMAGENET_MEAN if mean is None else mean)
        self.std = np.array(IMAGENET_STD if std is None else std)
        self.threshold, self.mask_strength, self.mask_type = threshold, mask_strength, mask_type
        self.counter = 0

    def describe(self) -> Observer:
        return Observer(role="predictions")

    def on_stage_start(self, state: _HasTensors) -> None:
        for name in ("out_dir", "out_prefix"):  # the command line's arguments win
            if getattr(state, name, None) is not None:
                setattr(self, name, getattr(state, name))
        if self.out_dir is None and not self.out_prefix:
            raise UsageError("InferMaskCallback has nowhere to write", fix="set `out_dir`")

    def on_batch_end(self, state: _HasTensors) -> None:
        names = state.input.get(self.name_key, ())
        features = state.input[self.input_key]
        images = tensor_to_ndimage(features, mean=list(self.mean), std=list(self.std))
        parts = (self.out_dir, self.out_prefix, self._run_view(state).loader_name)
        folder = "/".join(str(part) for part in parts if part)
        for index, masks in enumerate(self._probabilities(state.output).detach().cpu().numpy()):
            name = names[index] if index < len(names) else f"{self.counter:06d}"
            self.counter += 1
            self._write(f"{folder}/{name}", images[index], masks)

    def _probabilities(self, outputs: dict[str, Tensor]) -> Tensor:
        logits = outputs[self.output_key]
        if logits.ndim < 4:  # in Catalyst, later callbacks saw the added axis too
            logits = outputs[self.output_key] = logits.unsqueeze(1)
        return logits.float().sigmoid() if self.mask_type == "soft" else logits.float().softmax(1)

    def _write(self, stem: str, image: np.ndarray, masks: np.ndarray) -> None:
        if not np.array_equal([self.mean, self.std], [IMAGENET_MEAN, IMAGENET_STD]):
            notify("InferMaskCallback now uses `mean` and `std`. Catalyst always took ImageNet's.")
        colours = coloured(label_map(masks >= self.threshold))
        write_jpeg(f"{stem}.jpg", image * (1 - self.mask_strength) + colours * self.mask_strength)
