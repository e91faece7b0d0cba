"""The callback that draws a confusion matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from bridge.base.ranks import is_main_process
from bridge.base.state import Stateful, keys
from bridge.descriptions.metrics import Formula, Metric
from bridge.errors import UsageError, suggest
from bridge.generations.experiments.metrics.base import BatchState, ComparingCallback, loader_name
from bridge.metrics.class_meters import ConfusionMeter
from bridge.metrics.confusion import class_count
from bridge.metrics.pooling import pooled
from bridge.notices import notify
from bridge.utils.plotting import plot_confusion_matrix, render_figure_to_tensor


class ConfusionMatrixCallback(Stateful, ComparingCallback):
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

    def _tensorboard_and_epoch(self, state: BatchState) -> tuple[Any, int]:
        """The TensorBoard logger, if there is one, and the step to draw at."""
        raise NotImplementedError

    def on_loader_start(self, state: BatchState) -> None:
        self._reset_stats()

    def on_batch_end(self, state: BatchState) -> None:
        outputs, targets = self._outputs_and_targets(state)
        self._add_to_stats(outputs.detach(), targets.detach())

    def on_loader_end(self, state: BatchState) -> None:
        tensorboard, epoch = self._tensorboard_and_epoch(state)
        matrix = self._compute_confusion_matrix()
        if not is_main_process():
            return
        if tensorboard is None:
            notify("ConfusionMatrixCallback draws nothing: it finds no TensorBoard logger")
            return
        numbered = [str(index) for index in range(self.num_classes)]
        self._plot_confusion_matrix(
            tensorboard.loggers[loader_name(state)],
            epoch,
            matrix,
            numbered if self.class_names is None else self.class_names,
        )

    def describe(self) -> Metric:
        settings = {"num_classes": self.num_classes, "class_names": self.class_names}
        return Metric(
            name=f"{self.prefix}/epoch",
            formula=Formula("confusion_matrix", settings | {"normalize": True}),
            reduction="whole_loader",
            inputs=self._described_inputs(),
        )
