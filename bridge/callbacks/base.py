"""What every generation's `Callback` gives to the logic that is shared."""

from typing import ClassVar, Literal

from bridge.callbacks.view import RunView

OrderName = Literal[
    "Internal", "Metric", "MetricAggregation", "Optimizer", "Scheduler", "Logging", "External"
]


class BaseCallback:
    """A built-in callback is `class X(SharedLogic, Callback)`, and both of those extend this.

    So the logic's `super().__init__(order)` reaches the generation's constructor. What it does as
    a stage begins is `_begin_stage`, which the generation binds to its own name for that event.
    """

    _run_view: ClassVar[type[RunView]]
    """The callback's generation picks the view, so that the runner may be a stand-in."""

    def __init__(self, order: int) -> None:
        self.order = order

    @staticmethod
    def _order_named(name: OrderName) -> int:
        """The generation's number for a place among the callbacks."""
        raise NotImplementedError
