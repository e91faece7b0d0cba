import os
from collections import defaultdict

import numpy as np
import pytest
import torch

from bridge.compat.v22 import utils
from bridge.errors import StorageError


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_what_is_saved_loads_with_plain_torch(folder):
    utils.save_checkpoint({"scores": defaultdict(list, auc=np.float64(0.5))}, "a.pth")
    assert torch.load("a.pth", weights_only=True) == {"scores": {"auc": 0.5}}


def test_an_old_file_with_numpy_values_loads(folder):
    torch.save({"auc": np.float64(0.5), "rates": np.arange(2.0)}, "old.pth")
    loaded = utils.load_checkpoint("old.pth")
    assert (loaded["auc"], loaded["rates"].tolist()) == (0.5, [0.0, 1.0])


def test_a_file_that_would_run_code_is_refused(folder):
    torch.save({"model": Payload()}, "odd.pth")
    with pytest.raises(StorageError, match=r"odd\.pth.*mkdir"):
        utils.load_checkpoint("odd.pth")
    assert not os.path.exists("ran")


def test_a_truncated_file_says_so(folder):
    torch.save({"weight": torch.ones(100)}, "cut.pth")
    os.truncate("cut.pth", 300)
    with pytest.raises(StorageError, match="cut short"):
        utils.load_checkpoint("cut.pth")


def test_a_failed_save_keeps_the_earlier_file(folder):
    utils.save_checkpoint({"epoch": 1}, "a.pth")
    with pytest.raises(Exception, match="pickle"):
        utils.save_checkpoint({"epoch": lambda: 2}, "a.pth")
    assert (os.listdir(), torch.load("a.pth")) == (["a.pth"], {"epoch": 1})


def test_an_unwritable_path_is_named(folder):
    (folder / "file").touch()
    with pytest.raises(StorageError, match=r"file/a\.pth: cannot be written"):
        utils.save_checkpoint({}, "file/a.pth")
