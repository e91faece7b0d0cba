"""MetricAggregatorCallback of 20.01.1 to 20.02.4, against sums by hand."""

import pytest

from bridge import releases
from bridge.compat import v19
from tests.parts import training


class Constants(v19.dl.Callback):
    def __init__(self):
        super().__init__(v19.dl.CallbackOrder.Metric)

    def on_batch_end(self, state):
        state.metrics.add_batch_value(metrics_dict={"a": 1, "b": 4})


@pytest.mark.parametrize(
    ("release", "keys", "mode", "expected"),
    [
        ("20.01.1", ["a", "b"], "mean", 5),
        ("20.02.4", {"a": 3, "b": 0.5}, "weighted_sum", 10),
        ("20.02.4", {"a": 3, "b": 0.5}, "sum", 10),
        ("20.02.4", "b", "sum", 8),
    ],
)
def test_the_aggregate_is_a_metric_of_the_loader(release, keys, mode, expected):
    from bridge.compat.v19.contrib.dl.callbacks import metric_aggregator_callback as module

    releases.select(releases.find(release))
    both = module.MetricAggregatorCallback("both", keys, mode, multiplier=2)
    runner = v19.dl.SupervisedRunner()
    runner.train(**training(), callbacks=[both, Constants()], logdir="logs")
    assert runner.state.metrics.valid_values["both"] == pytest.approx(expected)
