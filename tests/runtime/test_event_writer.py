"""Readers find in our event files what they find in those of torch's own writer."""

import math

import numpy as np
import pytest
import torch
from torch.utils.tensorboard import SummaryWriter

from bridge.runtime.loggers.tensorboard import open_board, write_scalars
from bridge.utils.events import SummaryReader
from tests.parts import scalars

pytestmark = pytest.mark.usefixtures("folder")
NUMBERS = {
    "loss": 0.1,
    "count": 3,
    "tensor": torch.tensor([2.5]),
    "array": np.float32(-1e-3),
    "too large for 32 bits": 1e39,
    "endless": -math.inf,
    "точность/" + "long" * 200: 0.0,
}


def by_bridges_reader(run):
    return [(item.tag, item.step, item.value) for item in SummaryReader(run)]


@pytest.mark.parametrize("read", [scalars, by_bridges_reader])
@pytest.mark.parametrize("suffix", ["/batch", "/epoch"])
def test_tags_steps_and_values_are_those_of_torchs_writer(read, suffix):
    steps = [*range(52), 2**40]
    with open_board("ours") as ours, SummaryWriter("torchs") as torchs:
        for step in steps:
            others = {"text": "no number", "none": None, "vector": torch.ones(2)}
            write_scalars(ours, NUMBERS | others, step, suffix)
            for name, value in NUMBERS.items():
                torchs.add_scalar(name + suffix, value, step)
    assert len(by_bridges_reader("ours")) == len(steps) * len(NUMBERS)
    assert read("ours") == read("torchs")


def test_a_name_that_is_no_utf8_and_a_nan_are_written():
    with open_board("run") as writer:
        write_scalars(writer, {"caf\udce9": math.nan}, 1, "/epoch")
    ((tag, step, value),) = by_bridges_reader("run")
    assert (tag, step) == ("caf\\udce9/epoch", 1) and math.isnan(value)


def test_a_batchs_row_keeps_the_value_that_it_was_given():
    loss = torch.ones(1)
    with open_board("run") as writer:
        write_scalars(writer, {"loss": loss}, 1, "/batch")
        loss.zero_()
    assert scalars("run") == {"loss/batch": [(1, 1.0)]}


def test_rows_of_batches_are_on_disk_after_fifty_a_flush_or_an_epochs_row():
    writer = open_board("run")
    for step in range(51):
        write_scalars(writer, {"loss": 1}, step, "/batch")
    assert len(by_bridges_reader("run")) == 50
    writer.flush()
    assert len(by_bridges_reader("run")) == 51
    write_scalars(writer, {"loss": 1}, 51, "/batch")
    write_scalars(writer, {"loss": 1}, 0, "/epoch")
    assert len(by_bridges_reader("run")) == 53
