"""Predicted masks as pictures, in files or in TensorBoard."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from bridge.base.state import Stateful, keys
from bridge.callbacks.masks import MaskWriting, coloured, label_map
from bridge.contrib.checks import check_choice
from bridge.descriptions.decisions import Observer
from bridge.errors import UsageError
from bridge.generations.v20.callback import Callback, CallbackNode, CallbackOrder, CallbackScope
from bridge.generations.v20.state import StageFields
from bridge.notices import notify
from bridge.runtime.loggers.tensorboard import open_board
from bridge.utils.activations import get_activation_fn
from bridge.utils.images import tensor_to_ndimage

DEFAULT_COLORS = np.array(
    "red blue yellow magenta green indigo darkorange cyan pink yellowgreen".split()  # noqa: SIM905
)


class InferMaskCallback(MaskWriting, Callback):
    """Writes each input image, tinted where a channel of the output reaches `threshold`."""

    order = CallbackOrder.internal
    node = CallbackNode.all
    scope = CallbackScope.stage


class DrawMasksCallback(Stateful, Callback):
    """Draws the first sample of every `summary_step`-th batch in `{loader}_log/images`."""

    _state_keys = keys("step")

    def __init__(
        self,
        output_key: str,
        input_image_key: str | None = None,
        input_mask_key: str | None = None,
        mask2show: Iterable[int] | None = None,
        activation: str | None = "Sigmoid",
        log_name: str = "images",
        summary_step: int = 50,
        threshold: float = 0.5,
    ) -> None:
        super().__init__(CallbackOrder.logging, CallbackNode.master)
        check_choice("activation", activation or "none", ("none", "Sigmoid", "Softmax2d"))
        if activation == "Softmax2d":
            notify("DrawMasksCallback now applies Softmax2d. Catalyst thresholded the logits.")
        self.activation = get_activation_fn(activation)
        self.output_key = output_key
        self.input_image_key, self.input_mask_key = input_image_key, input_mask_key
        self.mask2show = None if mask2show is None else list(mask2show)
        self.log_name, self.summary_step, self.threshold = log_name, summary_step, threshold
        self.loggers: dict[str, Any] = {}
        self.step = 0

    def describe(self) -> Observer:
        return Observer(role="logging")

    def on_loader_start(self, runner: StageFields) -> None:
        if runner.logdir is None:
            raise UsageError("DrawMasksCallback has nowhere to write", fix="set `logdir`")
        if runner.loader_key not in self.loggers:
            folder = Path(runner.logdir, f"{runner.loader_key}_log", "images")
            self.loggers[runner.loader_key] = open_board(folder)
        self.step = 0

    def on_batch_end(self, runner: StageFields) -> None:
        if self.step % self.summary_step == 0:
            self._draw(runner, "Prediction", self.activation(runner.output[self.output_key][0]))
            if self.input_mask_key is not None:
                self._draw(runner, "Ground Truth", runner.input[self.input_mask_key][0])
        self.step += 1

    def on_stage_end(self, runner: StageFields) -> None:
        while self.loggers:
            self.loggers.popitem()[1].close()

    def _draw(self, runner: StageFields, title: str, masks: Tensor) -> None:
        labels = label_map((masks >= self.threshold).cpu().numpy(), self.mask2show)
        image = np.ones((*labels.shape, 3))
        if self.input_image_key is not None:
            image = tensor_to_ndimage(runner.input[self.input_image_key][0])
        # A class keeps its colour whichever others are in the picture.
        present = np.unique(labels[labels > 0]) - 1
        colours = DEFAULT_COLORS[present % len(DEFAULT_COLORS)].tolist() or None
        self.loggers[runner.loader_key].add_image(
            f"{self.log_name} {title}",
            coloured(labels, image, colors=colours),
            runner.global_sample_step,
            dataformats="HWC",
        )
