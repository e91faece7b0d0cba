"""The callback that draws a confusion matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from bridge.base.state import Stateful, keys
from bridge.generations.v22.callback import Callback, CallbackOrder
from bridge.metrics.confusion import ConfusionMatrixMetric, class_count
from bridge.metrics.lookup import pick
from bridge.utils.plotting import plot_confusion_matrix, render_figure_to_array

if TYPE_CHECKING:
    from bridge.generations.v22.core import IRunner


class ConfusionMatrixCallback(Stateful, Callback):
    """Logs an image tagged `prefix` after each loader. Needs matplotlib."""

    _state_keys = keys("confusion_matrix")

    def __init__(
        self,
        input_key: str,
        target_key: str,
        prefix: str | None = None,
        class_names: Sequence[str] | None = None,
        num_classes: int | None = None,
        normalize: bool = False,
        plot_params: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(CallbackOrder.Metric)
        self.input_key = input_key
        self.target_key = target_key
        self.prefix = prefix or "confusion_matrix"
        self.num_classes = class_count(class_names, num_classes)
        numbered = [f"class_{index:02d}" for index in range(self.num_classes)]
        self.class_names = numbered if class_names is None else list(class_names)
        self.normalize = normalize
        self.confusion_matrix = ConfusionMatrixMetric(self.num_classes, normalize)
        self._plot_params = plot_params or {}

    def on_loader_start(self, runner: IRunner) -> None:
        self.confusion_matrix.reset()

    def on_batch_end(self, runner: IRunner) -> None:
        batch = runner.batch
        self.confusion_matrix.update(
            pick(batch, self.input_key, self), pick(batch, self.target_key, self)
        )

    def on_loader_end(self, runner: IRunner) -> None:
        matrix = self.confusion_matrix.compute()
        figure = plot_confusion_matrix(
            matrix, self.class_names, self.normalize, show=False, **self._plot_params
        )
        runner.log_image(tag=self.prefix, image=render_figure_to_array(figure), scope="loader")
