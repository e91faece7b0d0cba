"""Old settings as Trainer arguments. The GPUs here are pretended: nothing runs on them."""

import pytest
import torch
from lightning.pytorch.accelerators import MPSAccelerator

from bridge.compat.v19 import dl as dl19
from bridge.compat.v20 import dl as dl20
from bridge.compat.v21 import dl as dl21
from bridge.compat.v22 import dl as dl22
from bridge.errors import BridgeError
from bridge.runtime.legacy_scaling import scaling_from
from bridge.runtime.scaling import BatchMode, data_parallel_devices, trainer_arguments
from bridge.settings import trainer_options
from tests.parts import training

pytestmark = pytest.mark.usefixtures("folder")
MIXED = {"precision": "16-mixed"}
GPU = torch.device("cuda")


def pretend(monkeypatch, gpus):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)


def engine(make):
    return lambda: make()._scaling


ALL = [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("ask", "devices", "in_one_process", "more"),
    [
        (lambda: scaling_from(GPU, {}), [0], ALL, {}),
        (lambda: scaling_from(GPU, {"opt_level": "O1"}), [0], ALL, MIXED),
        (lambda: scaling_from(GPU, {"opt_level": "O0"}), [0], ALL, {}),
        (lambda: scaling_from(GPU, {"opt_level": "O1", "apex": False}), [0], ALL, {}),
        (lambda: scaling_from(GPU, {"amp": True, "distributed": True}), 4, [], MIXED),
        (lambda: scaling_from(GPU, {"distributed": True, "syncbn": True}), 4, [], {}),
        (engine(lambda: dl21.DeviceEngine("cuda:2")), [2], [], {}),
        (engine(dl21.AMPEngine), [0], [], MIXED),
        (engine(dl21.DataParallelAPEXEngine), [0], ALL, MIXED),
        (engine(lambda: dl21.DistributedDataParallelAMPEngine(world_size=2)), 2, [], MIXED),
        (engine(dl21.SharedDataParallelFairScaleEngine), 4, [], {}),
        (engine(dl21.DistributedDataParallelDeepSpeedEngine), 4, [], {}),
        (engine(dl22.GPUEngine), [0], [], {}),
        (engine(lambda: dl22.DataParallelEngine(fp16=True)), [0], ALL, MIXED),
        (engine(dl22.DistributedDataParallelEngine), 4, [], {}),
    ],
)
def test_an_old_setting_on_four_gpus(monkeypatch, ask, devices, in_one_process, more):
    pretend(monkeypatch, 4)
    scaling = ask()
    assert trainer_arguments(scaling, {}) == {"accelerator": "cuda", "devices": devices, **more}
    assert data_parallel_devices(scaling, {}) == in_one_process
    own = {"devices": 3, "precision": "bf16-mixed"}
    assert own.items() <= trainer_arguments(scaling, own).items()
    assert data_parallel_devices(scaling, own) == []


def test_a_strategy_alone_splits_each_batch_among_ranks_on_all_gpus(monkeypatch):
    pretend(monkeypatch, 4)
    scaling, options = scaling_from(GPU, {}), {"strategy": "ddp"}
    assert trainer_arguments(scaling, options)["devices"] == 4
    assert scaling.batch_mode(options) is BatchMode.SPLIT


@pytest.mark.parametrize("dl", [dl19, dl20, dl21, dl22], ids=["19", "20", "21", "22"])
@pytest.mark.parametrize("options", [{}, {"accelerator": "auto"}], ids=["nothing set", "auto"])
def test_a_macs_gpu_is_not_taken_unasked(monkeypatch, capsys, dl, options):
    pretend(monkeypatch, 0)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(MPSAccelerator, "is_available", staticmethod(lambda: True))
    with trainer_options(lambda: options):
        dl.SupervisedRunner().train(**training())
    assert "1 cpu device" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("dl", "flag"),
    [
        *[(dl, "fp16") for dl in (dl19, dl20, dl21, dl22)],
        *[(dl20, "distributed"), (dl21, "ddp"), (dl21, "apex"), (dl22, "ddp")],
    ],
)
def test_a_flag_that_catalyst_ignored_on_a_cpu_stays_ignored(monkeypatch, capsys, dl, flag):
    pretend(monkeypatch, 0)
    with pytest.warns(UserWarning, match="is ignored"):
        dl.SupervisedRunner().train(**training(), **{flag: True})
    assert "1 cpu device, precision 32-true, effective batch size 8" in capsys.readouterr().out


@pytest.mark.parametrize("dl", [dl21, dl22], ids=["21", "22"])
def test_a_distributed_engine_without_a_gpu_says_what_to_pass(monkeypatch, dl):
    pretend(monkeypatch, 0)
    with pytest.raises(BridgeError, match=r"needs a GPU.*\n.*--trainer\.devices 2"):
        dl.SupervisedRunner().train(**training(), engine=dl.DistributedDataParallelEngine())
