"""Old settings as Trainer arguments. The GPUs here are pretended: nothing runs on them."""

import pytest
import torch

from bridge.compat.v19 import dl as dl19
from bridge.compat.v20 import dl as dl20
from bridge.compat.v21 import dl as dl21
from bridge.compat.v22 import dl as dl22
from bridge.errors import BridgeError
from bridge.runtime.legacy_scaling import scaling_from
from bridge.runtime.scaling import trainer_arguments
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


@pytest.mark.parametrize(
    ("ask", "devices", "splits", "more"),
    [
        (lambda: scaling_from(GPU, {}), 4, True, {}),
        (lambda: scaling_from(GPU, {"opt_level": "O1"}), 4, True, MIXED),
        (lambda: scaling_from(GPU, {"opt_level": "O0"}), 4, True, {}),
        (lambda: scaling_from(GPU, {"opt_level": "O1", "apex": False}), 4, True, {}),
        (lambda: scaling_from(GPU, {"amp": True, "distributed": True}), 4, False, MIXED),
        (lambda: scaling_from(GPU, {"distributed": True, "syncbn": True}), 4, False, {}),
        (engine(lambda: dl21.DeviceEngine("cuda:2")), [2], False, {}),
        (engine(dl21.AMPEngine), 1, False, MIXED),
        (engine(dl21.DataParallelAPEXEngine), 4, True, MIXED),
        (engine(lambda: dl21.DistributedDataParallelAMPEngine(world_size=2)), 2, False, MIXED),
        (engine(dl21.SharedDataParallelFairScaleEngine), 4, False, {}),
        (engine(dl21.DistributedDataParallelDeepSpeedEngine), 4, False, {}),
        (engine(dl22.GPUEngine), 1, False, {}),
        (engine(lambda: dl22.DataParallelEngine(fp16=True)), 4, True, MIXED),
        (engine(dl22.DistributedDataParallelEngine), 4, False, {}),
    ],
)
def test_an_old_setting_on_four_gpus(monkeypatch, ask, devices, splits, more):
    pretend(monkeypatch, 4)
    scaling = ask()
    assert trainer_arguments(scaling, {}) == {"accelerator": "cuda", "devices": devices, **more}
    assert scaling.splits_batches({}) == splits
    own = {"devices": 3, "precision": "bf16-mixed"}
    assert own.items() <= trainer_arguments(scaling, own).items()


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


def test_a_task_of_a_slurm_job_trains_alone(monkeypatch, capsys):
    for name, value in {"NTASKS": "4", "JOB_NAME": "job", "PROCID": "0"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    dl22.SupervisedRunner().train(**training(), cpu=True)
    assert "1 cpu device" in capsys.readouterr().out
