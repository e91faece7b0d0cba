"""Parity cases give their recorded traces on a pretend GPU. `ALL_CASES=1` runs every one."""

import os
import re
from pathlib import Path

import pytest

from tests.gpu import device_log
from tests.gpu.environment import with_gpus
from tests.parity import parity

CASES = parity.HERE / "cases"
EVERY_CASE = sorted(it.parent.relative_to(CASES).as_posix() for it in CASES.rglob("case.json"))
ONE_OF_EACH_GENERATION = [
    "19.11.1/multi_stage",
    "20.12/multi_stage",
    "21.12/config_stages_reload",
    "22.4/checkpoint_resume",
]
TRAIN_ON_THE_CPU = {
    # These name a CPU engine.
    "21.12/config_plain_fit",
    "21.12/irunner_freeze_unfreeze",
    "22.4/config_merged",
    "22.4/ctc_grad_clip",
    "22.4/irunner_logs",
    # A step-based pipeline trains its net where it lies.
    "stepwise/own_train_step",
    "stepwise/plateau_early_stop",
}


@pytest.mark.parametrize("name", EVERY_CASE if os.getenv("ALL_CASES") else ONE_OF_EACH_GENERATION)
def test_case_gives_its_trace_on_a_gpu(name, python, tmp_path):
    log = tmp_path / "devices.jsonl"
    log.touch()

    def run(argv, cwd, env):
        done = python.run(argv, cwd, with_gpus(1, env, log))
        # The traces were recorded on a CPU, and a few hold the name of the runner's device.
        if (trace := Path(env["PARITY_TRACE"])).exists():
            trace.write_text(re.sub('"device": "cuda(:0)?"', '"device": "cpu"', trace.read_text()))
        return done

    parity.compare(CASES / name, real=False, run=run)

    if not re.search("/table_|^model_utils/", name):  # these call single parts, on CPU tensors
        used = {it for process in device_log.read(log, "step") for it in process}
        assert used == ({"cpu"} if name in TRAIN_ON_THE_CPU else {"cuda:0"})
