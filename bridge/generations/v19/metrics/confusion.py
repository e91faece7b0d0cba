"""The callback that draws a confusion matrix."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from bridge.base.ranks import is_main_process
from bridge.base.state import Stateful, keys
from bridge.errors import UsageError, suggest
from bridge.generations.v19.metrics.base import _ComparingCallback
from bridge.metrics.class_meters import ConfusionMeter
from bridge.metrics.confusion import class_count
from bridge.metrics.pooling import pooled
from bridge.notices import notify
from bridge.utils.plotting import plot_confusion_matrix, render_figure_to_tensor

if TYPE_CHECKING:
    from bridge.generations.v19.state import RunnerState


class ConfusionMatrixCallback(Stateful, _ComparingCallback):
    """Writes the image `{prefix}/epoch` to each loader's TensorBoard log. Needs matplotlib.

    Both values of `version` count alike, so `"sklearn"` does not need scikit-learn.
    """

    _state_keys = keys("confusion_matrix")

    def __init__(
        self,
        input_key: str = "targets",
        output_key: str = "logits",
        prefix: str = "confusion_matrix",
        version: str = "tnt",
        class_names: Sequence[str] | None = None,
        num_classes: int | None = None,
        plot_params: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(input_key, output_key)
        if version not in (known := ("tnt", "sklearn")):
            raise UsageError(f"there is no version `{version}`", fix=suggest(version, known))
        self.prefix = prefix
        self.class_names = class_names
        self.num_classes = class_count(class_names, num_classes)
        self._version = version
        self._plot_params = plot_params or {}
        self._reset_stats()

    def _reset_stats(self) -> None:
        self.confusion_matrix = ConfusionMeter(self.num_classes)

    def _add_to_stats(self, outputs: Tensor, targets: Tensor) -> None:
        self.confusion_matrix.add(outputs, targets)

    def _compute_confusion_matrix(self) -> np.ndarray:
        with pooled(self.confusion_matrix):
            return self.confusion_matrix.value()

    def _plot_confusion_matrix(
        self,
        logger: Any,
        epoch: int,
        confusion_matrix: np.ndarray,
        class_names: Sequence[str] | None = None,
    ) -> None:
        figure = plot_confusion_matrix(
            confusion_matrix, class_names, normalize=True, show=False, **self._plot_params
        )
        logger.add_image(f"{self.prefix}/epoch", render_figure_to_tensor(figure), global_step=epoch)

    def _tensorboard_and_epoch(self, state: Any) -> tuple[Any, int]:
        if isinstance(state.loggers, Mapping):
            return state.loggers.get("tensorboard"), state.epoch
        return next((it for it in state.loggers if hasattr(it, "loggers")), None), state.epoch

    def on_loader_start(self, state: RunnerState) -> None:
        self._reset_stats()

    def on_batch_end(self, state: RunnerState) -> None:
        outputs, targets = self._outputs_and_targets(state)
        self._add_to_stats(outputs.detach(), targets.detach())

    def on_loader_end(self, state: RunnerState) -> None:
        tensorboard, epoch = self._tensorboard_and_epoch(state)
        matrix = self._compute_confusion_matrix()
        if not is_main_process():
            return
        if tensorboard is None:
            notify("ConfusionMatrixCallback draws nothing: it finds no TensorBoard logger")
            return
        numbered = [str(index) for index in range(self.num_classes)]
        self._plot_confusion_matrix(
            tensorboard.loggers[state.loader_name],
            epoch,
            matrix,
            numbered if self.class_names is None else self.class_names,
        )
