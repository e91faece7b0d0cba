"""What Catalyst's small helpers got wrong, and what the `table_utils` cases cannot record."""

import sys
from datetime import datetime, timezone

import numpy as np
import pytest
import torch
from bridge.compat.v22.extras.frozen_class import FrozenClass
from bridge.compat.v22.extras.time_manager import TimeManager

from bridge.base.extras import require
from bridge.compat.v19 import utils as utils19
from bridge.compat.v22 import typing, utils
from bridge.errors import UsageError
from bridge.notices import BridgeWarning
from bridge.releases import REFERENCES
from bridge.releases.names import NOT_PROVIDED, LeftOut, table_of


@pytest.mark.parametrize("generation", [19, 22])
def test_data_names_are_served_or_have_advice(generation):
    table, release = table_of(generation), REFERENCES[generation]
    homes = ("data", "contrib.data", "contrib.datasets", "contrib.utils", "extras", "rl")
    origins = {
        origin
        for module in table.modules
        for origin in table.names(module).values()
        if origin.module.startswith(tuple(f"catalyst.{home}." for home in homes))
        and origin.name[:1].isalpha()
    }

    assert origins
    assert [str(it) for it in origins if table.serve(it, release) == LeftOut(NOT_PROVIDED)] == []


def test_helpers_import_without_any_extra(python, folder):
    script = """
import importlib, sys
import lightning  # it imports whichever of them are installed
from bridge.base.extras import EXTRA_OF_LIBRARY
sys.modules.update(dict.fromkeys([*EXTRA_OF_LIBRARY, "albumentations"]))
for area in ("v19.names.data", "v19.names.utils", "v22.names.data", "v22.names.utils"):
    for module, words in importlib.import_module(f"bridge.generations.{area}").NAMES.items():
        for word in words.split():
            getattr(importlib.import_module(module), word.split("=")[-1].split(".")[-1])
"""
    (folder / "script.py").write_text(script)
    done = python.run([sys.executable, "script.py"], folder)
    assert done.returncode == 0, done.stderr


def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)

    with pytest.raises(ImportError, match=r"pip install 'catalyst-lightning-bridge\[ml\]'"):
        utils19.dataset.create_dataframe({})


def test_a_broken_library_keeps_its_own_error(tmp_path, monkeypatch):
    (tmp_path / "half_installed.py").write_text("import its_absent_dependency")
    monkeypatch.syspath_prepend(tmp_path)

    with pytest.raises(ModuleNotFoundError, match="No module named 'its_absent_dependency'"):
        require("half_installed")


def test_minus_one_ends_the_visible_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,GPU-8f,-1,0")

    assert utils.get_available_gpus() == ["2", "GPU-8f"]
    assert utils19.get_available_gpus() == [2, "GPU-8f"]


def test_mixup_with_alpha_zero_mixes_nothing():
    assert utils.mixup_batch([torch.eye(2)], alpha=0)[0].tolist() == [[1, 0], [0, 1]]


def test_softmax_of_a_matrix_is_by_row():
    with pytest.warns(BridgeWarning, match="square"):
        shares = utils19.np_softmax(np.log([[1, 3], [4, 4]]))

    np.testing.assert_allclose(shares, [[0.25, 0.75], [0.5, 0.5]])


def test_flattened_keys_need_not_be_text():
    assert utils.flatten_dict({0: {1: "a"}, 2: "b"}) == {"0/1": "a", 2: "b"}


def test_reductions_work_in_one_process():
    assert utils.ddp_reduce(torch.tensor(3.0), "mean", world_size=1) == 3


def test_todays_schedulers_are_schedulers():
    optimizer = torch.optim.SGD(torch.nn.Linear(1, 1).parameters())

    assert isinstance(torch.optim.lr_scheduler.StepLR(optimizer, 1), typing.TorchScheduler)


def test_a_frozen_object_takes_no_new_attribute():
    frozen = FrozenClass()
    frozen.known = 1
    frozen._freeze()
    frozen.known = 2

    with pytest.raises(TypeError, match="`knwon`"):
        frozen.knwon = 3


def test_a_timer_stops_once():
    timer = TimeManager()
    timer.start("load")
    timer.stop("load")

    assert list(timer.elapsed) == ["load"]
    with pytest.raises(UsageError, match="`load`"):
        timer.stop("load")


def test_the_time_is_in_utc():
    before = datetime.now(timezone.utc).strftime("%y%m%d.%H%M%S")

    assert before <= utils.get_utcnow_time() <= datetime.now(timezone.utc).strftime("%y%m%d.%H%M%S")


def test_no_number_of_workers_means_no_pool():
    assert utils19.parallel_imap(abs, [-1], utils19.get_pool(None)) == [1]
