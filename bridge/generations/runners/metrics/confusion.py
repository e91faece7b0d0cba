"""The callback that draws a confusion matrix."""

from collections.abc import Sequence
from typing import Any

from bridge.base.state import Stateful, keys
from bridge.descriptions.metrics import Formula, Input, Metric
from bridge.generations.runners.state import RunnerState
from bridge.metrics.confusion import ConfusionMatrixMetric, class_count
from bridge.metrics.lookup import pick
from bridge.utils.plotting import plot_confusion_matrix, render_figure_to_array


class ConfusionMatrixCallback(Stateful):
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
        super().__init__()
        self.input_key = input_key
        self.target_key = target_key
        self.prefix = prefix or "confusion_matrix"
        self.num_classes = class_count(class_names, num_classes)
        numbered = [f"class_{index:02d}" for index in range(self.num_classes)]
        self.class_names = numbered if class_names is None else list(class_names)
        self.normalize = normalize
        self.confusion_matrix = ConfusionMatrixMetric(self.num_classes, normalize)
        self._plot_params = plot_params or {}

    def on_loader_start(self, runner: RunnerState) -> None:
        self.confusion_matrix.reset()

    def on_batch_end(self, runner: RunnerState) -> None:
        batch = runner.batch
        self.confusion_matrix.update(
            pick(batch, self.input_key, self), pick(batch, self.target_key, self)
        )

    def on_loader_end(self, runner: RunnerState) -> None:
        matrix = self.confusion_matrix.compute()
        figure = plot_confusion_matrix(
            matrix, self.class_names, self.normalize, show=False, **self._plot_params
        )
        runner.log_image(tag=self.prefix, image=render_figure_to_array(figure), scope="loader")

    def describe(self) -> Metric:
        settings = {"num_classes": self.num_classes, "class_names": self.class_names}
        return Metric(
            name=self.prefix,
            formula=Formula("confusion_matrix", settings | {"normalize": self.normalize}),
            reduction="whole_loader",
            inputs=(Input("batch", self.input_key), Input("batch", self.target_key)),
        )
