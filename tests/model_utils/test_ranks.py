"""Unused parameters and SyncBatchNorm on two CPU processes, with gloo on loopback."""

import os
import sys
from pathlib import Path

import torch
from torch.utils.data import DataLoader

from tests.parts import make_model, plain_loop, rows, training

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "OMP_NUM_THREADS": "1"}
PARTS = """
import os, lightning, torch, bridge
from torch import nn
from torch.utils.data import DataLoader
from bridge.compat.v22 import dl
from tests.parts import make_model, rows, training

def with_spare():
    model = make_model(dropout=0)
    model.spare = nn.Parameter(torch.ones(2, 5))
    return training(model=model, loaders={"train": DataLoader(rows(64), 8)})

def normalised():
    return training(model=nn.Sequential(nn.Linear(4, 3), nn.SyncBatchNorm(3)))
"""
OWN_TRAINER = """
runs = [with_spare(), normalised()]
for given in runs:
    trainer = lightning.Trainer(max_epochs=2, accelerator="cpu", devices=2, strategy="ddp")
    trainer.fit(bridge.wrap(dl.SupervisedRunner(), **given))
torch.save([it["model"].state_dict() for it in runs], f"rank_{trainer.global_rank}.pt")
"""
OWN_WRAPPER = """
class Wrapping(dl.SupervisedRunner):
    def get_model(self):
        return nn.parallel.DistributedDataParallel(super().get_model(), **self.options)

dl.SupervisedRunner().train(**normalised())
Wrapping.options = {"find_unused_parameters": True}
Wrapping().train(**with_spare())
print("the advice works")
Wrapping.options = {}
Wrapping().train(**with_spare())
"""


def test_a_trainer_with_stock_ddp_takes_unused_parameters_and_sync_batchnorm(python, folder):
    Path("script.py").write_text(PARTS + OWN_TRAINER)
    done = python.run([sys.executable, "script.py"], folder, ENVIRONMENT, warm_child=True)
    assert done.returncode == 0, done.stderr
    given = training(model=make_model(dropout=0), loaders={"train": DataLoader(rows(64), 16)})
    expected = {**plain_loop(given, 2)[-1], "spare": torch.ones(2, 5)}
    first, second = (torch.load(f"rank_{rank}.pt") for rank in (0, 1))
    torch.testing.assert_close(dict(first[0]), expected)
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert first[1]["1.num_batches_tracked"] > 0


def test_the_failure_of_a_users_own_wrapper_names_the_parameters(python, folder):
    Path("script.py").write_text(PARTS + OWN_WRAPPER)
    words = ["-m", "bridge", "run", "--catalyst", "22.04", "--trainer.accelerator", "cpu"]
    words += ["--trainer.devices", "2", "script.py"]
    done = python.run([sys.executable, *words], folder, ENVIRONMENT, warm_child=True)
    assert "SyncBatchNorm is reverted" in done.stderr
    assert "the advice works" in done.stdout, done.stderr
    assert done.returncode == 1
    assert "the loss did not reach module.spare of shape [2, 5]\n" in done.stderr, done.stderr
