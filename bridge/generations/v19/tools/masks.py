"""Writing predicted masks as pictures."""

import numpy as np

from bridge.callbacks.masks import MaskWriting, Statistics, coloured, label_map, write_jpeg
from bridge.generations.v19.callback import Callback, CallbackOrder


class InferMaskCallback(MaskWriting, Callback):
    """Writes each input image, tinted where a channel of the output reaches `threshold`."""

    order = CallbackOrder.Internal


class DumpingInferMaskCallback(InferMaskCallback):
    """The first `InferMaskCallback`, which can write each channel as `{name}_{channel}.jpg`."""

    def __init__(
        self,
        out_dir: str | None = None,
        out_prefix: str | None = None,
        input_key: str | None = None,
        output_key: str | None = None,
        name_key: str | None = None,
        mean: Statistics = None,
        std: Statistics = None,
        mask_type: str = "soft",
        threshold: float | None = None,
        dump_mask: bool = False,
    ) -> None:
        keys = (input_key, output_key, name_key)
        super().__init__(out_dir, out_prefix, *keys, mean, std, threshold, mask_type=mask_type)
        self.dump_mask = dump_mask

    def _write(self, stem: str, image: np.ndarray, masks: np.ndarray) -> None:
        masks = masks if self.threshold is None else masks > self.threshold
        for channel, mask in enumerate(masks) if self.dump_mask else ():
            write_jpeg(f"{stem}_{channel}.jpg", np.dstack([mask] * 3).astype(float))
        write_jpeg(f"{stem}.jpg", coloured(label_map(masks > 0), image))
