"""A test module's `SCENARIOS` run by one command, since its start takes longer than any of them."""

import functools
import os
import sys
from pathlib import Path

import torch

from bridge.errors import BridgeError

TWO = ["--trainer.accelerator", "cpu", "--trainer.devices", "2"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "OMP_NUM_THREADS": "1"}


def rank():
    return int(os.environ.get("RANK", 0))


def in_every_generation(*scenarios):
    return {
        (scenario.__name__, generation): functools.partial(scenario, generation)
        for scenario in scenarios
        for generation in (19, 20, 21, 22)
    }


def outcomes_of(module, python, folder, flags=(), env=ENVIRONMENT):
    """By each scenario's key, what it returned on each rank, or the text of its refusal."""
    script = f"import {module.__name__} as m, tests.scenarios as s\ns.run_all(m.SCENARIOS)"
    (folder / "main.py").write_text(script)
    argv = [sys.executable, "-m", "bridge", "run", "--catalyst", "22.04", *flags, "main.py"]
    done = python.run(argv, folder, env)  # a cold rank 1 hashes otherwise than rank 0
    assert done.returncode == 0, done.stderr
    ranks = [torch.load(file, "cpu", weights_only=False) for file in sorted(folder.glob("*.pt"))]
    return {key: [outcomes[key] for outcomes in ranks] for key in ranks[0]}


def run_all(scenarios):
    outcomes, home = {}, Path.cwd()
    for number, (key, scenario) in enumerate(scenarios.items()):
        (folder := home / str(number)).mkdir(exist_ok=True)
        os.chdir(folder)
        try:
            outcomes[key] = scenario()
        except BridgeError as error:
            outcomes[key] = str(error)
    torch.save(outcomes, home / f"{rank()}.pt")
