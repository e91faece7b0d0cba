"""A metric reads from the device no more often than Catalyst's did."""

from types import SimpleNamespace

import pytest
import torch

from tests.each_generation import dl_of
from tests.metrics.stand_ins import CountingReads, reads_of_a_batch

pytestmark = pytest.mark.usefixtures("restore_release")

# The last two columns are bridge's limit, and the count on the real release.
READS = [
    ("19.11.1", "AUCCallback", ("marks", "logits", "auc", None, 3), 2, 6),
    ("20.12", "AccuracyCallback", (), 0, 0),
    ("20.12", "DiceCallback", ("masks", "maps", "dice", "Sigmoid", True), 1, 4),
    ("20.12", "AUCCallback", ("marks",), 2, 2),
    ("21.12", "CriterionCallback", ("logits", "targets", "loss"), 1, 1),
    ("21.12", "AccuracyCallback", ("logits", "targets", (1, 2, 3)), 1, 3),
    ("21.12", "PrecisionRecallF1SupportCallback", ("logits", "targets", 3), 2, 7),
    ("21.12", "IOUCallback", ("maps", "masks"), 1, 2),
    ("22.04", "CriterionCallback", ("logits", "targets", "loss"), 1, 1),
    ("22.04", "AccuracyCallback", ("logits", "targets"), 1, 1),
    ("22.04", "NDCGCallback", ("logits", "marks", (1, 2, 3)), 1, 3),
    ("22.04", "MultilabelPrecisionRecallF1SupportCallback", ("decisions", "marks", 3), 3, 7),
    ("22.04", "MultilabelAccuracyCallback", ("logits", "marks"), 2, 2),
    ("22.04", "DiceCallback", ("maps", "masks"), 1, 2),
    ("22.04", "AUCCallback", ("logits", "targets"), 2, 2),
]


@pytest.mark.parametrize(("release", "name", "arguments", "limit", "of_catalyst"), READS)
def test_reads_of_a_batch(release, name, arguments, limit, of_catalyst):
    callback = getattr(dl_of(release), name)(*arguments)
    assert reads_of_a_batch(callback, release) <= min(limit, of_catalyst)


VALUES = {"a": 0.25, "b": 0.5, "c": 0.75}


def test_the_values_of_one_19_callback_share_a_read():
    manager = dl_of("19.11.1").RunnerState().metrics
    manager.begin_batch()
    tensors = {name: torch.tensor([value]) for name, value in VALUES.items()}
    with CountingReads() as reads:
        manager.add_batch_value(metrics_dict=tensors)
    assert (reads.count, manager.batch_values) == (1, VALUES)


def test_the_values_of_a_20_batch_share_a_read():
    manager, runner = dl_of("20.12").MetricManagerCallback(), SimpleNamespace(batch_size=2)
    manager.on_loader_start(runner)
    runner.batch_metrics = {name: torch.tensor(value) for name, value in VALUES.items()}
    with CountingReads() as reads:
        manager.on_batch_end(runner)
    assert (reads.count, runner.batch_metrics) == (1, VALUES)
