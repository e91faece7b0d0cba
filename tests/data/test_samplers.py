"""What Catalyst's samplers crashed on or ignored. Their draws are in the `table_data` cases."""

from collections import Counter

import numpy as np
import pytest
import torch
from bridge.compat.v21.data.ddp_loader import prepare_ddp_loader
from bridge.compat.v22.contrib import data as contrib
from bridge.compat.v22.contrib.data.sampler import DynamicLenBatchSampler

from bridge.compat.v19 import data as data19
from bridge.compat.v22 import data
from bridge.errors import UsageError
from bridge.notices import BridgeWarning

LABELS = [0, 0, 0, 0, 0, 1, 1]


def test_a_numpy_count_is_honoured():
    with pytest.warns(BridgeWarning, match="ignored NumPy"):
        sampler = data.BalanceClassSampler(LABELS, np.int64(4))

    assert Counter(LABELS[row] for row in sampler) == {0: 4, 1: 4}


def test_a_mode_that_would_be_ignored_is_refused():
    for package, mode in (data, "upsample"), (data, 4.0), (data19, "upsample"):
        with pytest.raises(UsageError, match=repr(mode)):
            package.BalanceClassSampler(LABELS, mode)
    with pytest.warns(BridgeWarning, match="'downsample'"):
        assert len(data19.BalanceClassSampler(LABELS, "downsample")) == 4


def test_a_loader_keeps_its_generator_and_workers_when_it_is_sharded():
    own = {"generator": torch.Generator(), "prefetch_factor": 5, "persistent_workers": True}

    shard = prepare_ddp_loader(torch.utils.data.DataLoader(LABELS, num_workers=1, **own), 2, 0)

    assert {name: getattr(shard, name) for name in own} == own


def test_a_rank_may_get_a_single_row():
    assert list(data.DistributedSamplerWrapper([7, 9], 2, rank=1, shuffle=False)) == [9]


def test_labels_may_be_a_tensor():
    (batch,) = data.BatchBalanceClassSampler(torch.tensor(LABELS), 2, 2)

    assert Counter(LABELS[row] for row in batch) == {0: 2, 1: 2}


def test_padding_may_be_of_any_length():
    rows = [(torch.zeros(7000),), (torch.ones(7000),)] * 2
    sampler = DynamicLenBatchSampler(torch.utils.data.SequentialSampler(rows), 2, drop_last=False)

    assert list(sampler) == [[0, 2], [1, 3]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: data.BatchBalanceClassSampler([0, 0, 5], 2, 2), r"have one: \[5\]"),
        (lambda: contrib.BalanceBatchSampler(LABELS, 3, 2), "2 classes, not 3"),
        (lambda: data.MiniEpochSampler(9, 3, shuffle=True), "not True"),
        (lambda: contrib.HardTripletsSampler().sample(torch.eye(3), [0, 0, 1]), "{0: 2, 1: 1}"),
        (lambda: contrib.HardClusterSampler().sample(torch.eye(7), LABELS), "equally many"),
    ],
)
def test_an_impossible_request_says_why(call, message):
    with pytest.raises(UsageError, match=message):
        call()
