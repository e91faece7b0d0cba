"""Who starts the ranks, and with what: a flag, a project, a Trainer, torchrun or SLURM."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader

from tests.gpu.environment import with_gpus
from tests.parts import make_model, plain_loop, rows, training
from tests.projects import write_project
from tests.scenarios import ENVIRONMENT, TWO

RUN = ["-m", "bridge", "run", "--catalyst", "22.04"]
PLACES = """
import json, os, random, sys, numpy, torch
from catalyst import dl
from tests.parts import training

drawn = [random.random(), numpy.random.rand(), torch.rand(1).item()]

class Place(dl.Callback):
    def on_epoch_end(self, runner):
        place = [runner.engine.process_index, runner.engine.num_processes]
        with open(f"place_{os.getpid()}.json", "w") as file:
            json.dump([place, drawn], file)

dl.SupervisedRunner().train(**training(), callbacks=[Place(0)], ddp="ddp" in sys.argv)
"""


def places_after(python, folder, *words, env=ENVIRONMENT):
    Path("places.py").write_text(PLACES)
    done = python.run([sys.executable, *words], folder, env, warm_child=True)
    assert done.returncode == 0, done.stderr
    return sorted(json.loads(it.read_text()) for it in Path().glob("place_*"))


def slurm(**variables):
    job = {"JOB_ID": 7, "JOB_NAME": "job", "NNODES": 1, "NODELIST": "localhost", "NODEID": 0}
    return ENVIRONMENT | {f"SLURM_{name}": str(it) for name, it in (job | variables).items()}


def assert_one_run(places):
    (first, drawn), (second, also_drawn) = places
    assert [first, second] == [[0, 2], [1, 2]]
    assert drawn == also_drawn


def test_ranks_that_a_project_asks_for_enter_the_script_with_one_random_state(python, folder):
    env = with_gpus(2, ENVIRONMENT)
    assert_one_run(places_after(python, folder, *RUN, "places.py", "ddp", env=env))


def test_so_do_those_of_torchrun(folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    Path("places.py").write_text(PLACES)
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={port}"]
    subprocess.run([sys.executable, *torchrun, *RUN, "places.py"], env=ENVIRONMENT, check=True)
    assert_one_run(sorted(json.loads(it.read_text()) for it in Path().glob("place_*")))


def test_in_a_slurm_job_of_one_task_our_ranks_form_one_group(python, folder):
    env = slurm(NTASKS=1, PROCID=0, LOCALID=0)
    assert_one_run(places_after(python, folder, *RUN, *TWO, "places.py", env=env))


def test_a_lone_slurm_task_trains_alone_and_logs_whatever_its_number(python, folder):
    logger = ["--trainer.logger", "CSVLogger", "--trainer.logger.save_dir", "own"]
    env = slurm(NTASKS=4, NTASKS_PER_NODE=4, PROCID=2, LOCALID=2) | {"LOCAL_RANK": "2"}
    ((place, _),) = places_after(python, folder, *RUN, *logger, "places.py", env=env)
    assert place == [0, 1]
    assert "valid/loss" in next(Path("own").rglob("metrics.csv")).read_text()


def test_ranks_that_would_repeat_an_earlier_training_are_refused(python, folder):
    Path("late.py").write_text(
        "from catalyst import dl\nfrom tests.parts import training\n"
        "for ddp in (False, True):\n    dl.SupervisedRunner().train(**training(), ddp=ddp)"
    )
    done = python.run([sys.executable, *RUN, "late.py"], folder, with_gpus(2, ENVIRONMENT))
    assert done.returncode == 2 and "--trainer.devices 2" in done.stderr


OWN_STRATEGY = """
import lightning, torch, bridge
bridge.install("22.04")
from catalyst import dl
from lightning.pytorch.strategies import DDPStrategy
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.utils.data import DataLoader
from tests.parts import make_model, rows, training

def doubling(state, bucket):
    state.append(torch.distributed.get_backend())
    return allreduce_hook(None, bucket).then(lambda future: future.value() * 2)

backends = []
strategy = DDPStrategy(
    ddp_comm_state=backends, ddp_comm_hook=doubling, process_group_backend="cpu:gloo"
)
given = training(0.1, model=make_model(dropout=0), loaders={"train": DataLoader(rows(73), 8)})
trainer = lightning.Trainer(max_epochs=2, accelerator="cpu", devices=2, strategy=strategy)
trainer.fit(bridge.wrap(dl.SupervisedRunner(), **given))
torch.save([given["model"].state_dict(), backends], f"rank_{trainer.global_rank}.pt")
"""


def test_the_hook_and_backend_of_a_users_strategy_are_used(python, folder):
    Path("own.py").write_text(OWN_STRATEGY)
    done = python.run([sys.executable, "own.py"], folder, ENVIRONMENT, warm_child=True)
    assert done.returncode == 0, done.stderr
    twice_the_rate = training(0.2, model=make_model(dropout=0))
    expected = plain_loop(twice_the_rate | {"loaders": {"train": DataLoader(rows(73), 16)}}, 2)[-1]
    for rank in (0, 1):
        weights, backends = torch.load(f"rank_{rank}.pt")
        torch.testing.assert_close(weights, expected)
        assert backends == ["cpu:gloo"] * 10


@pytest.mark.parametrize(
    ("release", "scaling", "total"),
    [("20.11", False, 16), ("20.12", False, 8), ("20.12", True, 16)],
)
def test_a_distributed_configs_batch_size_is_read_as_its_release_did(
    command, release, scaling, total
):
    files = write_project(overlay={"stages": {"data_params": {"per_gpu_scaling": scaling}}})
    flags = ["--catalyst", release, "--distributed"]
    done = command("fit", *files, *flags, env=with_gpus(2, ENVIRONMENT), warm_child=True)
    assert done.returncode == 0, done.stderr
    assert f"2 cuda devices, precision 32-true, effective batch size {total}" in done.stdout
