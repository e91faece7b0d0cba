import os

from bridge.compat.v20 import utils


def test_slurm_gives_the_first_node_and_a_port_from_the_job(monkeypatch):
    job = {"JOB_NODELIST": "gpu[03-05]", "JOB_NUM_NODES": "3", "NODEID": "1", "JOB_ID": "120042"}
    monkeypatch.setattr(os, "environ", {f"SLURM_{name}": value for name, value in job.items()})

    assert utils.get_slurm_params() == (1, 3, "gpu03", "50042")
    assert utils.get_distributed_params()["master_addr"] == os.environ["MASTER_ADDR"] == "gpu03"


def test_a_worker_sees_its_own_gpu_alone(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")

    found = utils.get_distributed_env(local_rank=1, rank=3, world_size=4)

    assert [found[it] for it in ("CUDA_VISIBLE_DEVICES", "LOCAL_RANK", "RANK")] == ["7", "0", "3"]
