"""What the source says of a scheduler's arguments. test_one_run.py has the rates that follow."""

import runpy

import pytest

from bridge.runtime.coordination.random_state import enter_script
from bridge.runtime.distributed.sizing import Sizing, sizing_of

START = """
import argparse, functools, math, types, torch
from torch.optim.lr_scheduler import *
train_ds, classes = [0] * 40, "abc"
loaders = {"train": torch.utils.data.DataLoader(train_ds, 4)}
optimizer = torch.optim.SGD(torch.nn.Linear(len(train_ds), len(classes)).parameters(), 0.1)
batches = len(loaders["train"])
"""
WRITTEN = [
    "def log(size): pass\nlog(size=batches)\ncfg = dict(size=4)\n"
    "it = StepLR(optimizer, cfg['size'])",
    "it = StepLR(optimizer, 4)",
    "steps = 4\nit = StepLR(optimizer, step_size=steps)",
    "it = dict(steps=batches, scheduler=StepLR(optimizer, 4))['scheduler']",
    "it = LambdaLR(optimizer, lambda step: math.cos(step / 100))",
    "def make(optimizer, unused, size=4): return StepLR(optimizer, size)\n"
    "it = make(optimizer, batches)",
    "if not batches: it = StepLR(optimizer, batches)\nelse: it = StepLR(optimizer, 10)",
    "args = argparse.ArgumentParser().parse_args([], argparse.Namespace(**dict([('n', 4)])))\n"
    "it = StepLR(optimizer, args.n)",
]
FROM_DATA = [
    "optimization_steps = batches\nit = StepLR(optimizer, optimization_steps)",
    "class Runner:\n  def __init__(self, n): self.n = n\n"
    "  def get_scheduler(self, optimizer): return StepLR(optimizer, self.n)\n"
    "runner = Runner(batches)\nit = runner.get_scheduler(optimizer)",
    "it = StepLR(optimizer, batches // 2)",
    "it = ExponentialLR(optimizer, 0.1 ** (4 / len(train_ds)))",
    "it = MultiStepLR(\n  optimizer,\n  [int(batches * share) for share in (0.5, 0.75)],\n)",
    "table = []\nfor i in range(batches): table.append(i)\n"
    "it = LambdaLR(optimizer, lambda step: table[step])",
    "def rate(step): return 1 - step / batches\nit = LambdaLR(optimizer, rate)",
    "def make(optimizer, total):\n"
    "  return LambdaLR(optimizer, functools.partial(lambda step, n: step / n, n=total))\n"
    "it = make(optimizer, total=batches)",
    "cfg = types.SimpleNamespace()\ncfg.total = batches\nit = StepLR(optimizer, cfg.total)",
    "options = {}\noptions['step_size'] = batches\nit = StepLR(optimizer, **options)",
    "it = {n: StepLR(optimizer, batches) for n in 'a'}['a']",
    "class Own(StepLR):\n"
    "  def __init__(self, optimizer, n):\n    self.n = n\n    super().__init__(optimizer, 1)\n"
    "it = Own(optimizer, batches)",
    "parts = [ConstantLR(optimizer), ConstantLR(optimizer)]\n"
    "it = SequentialLR(optimizer, parts, [batches])",
]
UNKNOWN = [
    "it = StepLR(optimizer, len(classes))",
    "from io import SEEK_END\nit = StepLR(optimizer, SEEK_END)",
    "it = eval('StepLR(optimizer, 4)')",
]
FOR_RANKS = ["world_size = 2\nit = StepLR(optimizer, batches // world_size)"]
CASES = {
    Sizing.WRITTEN: WRITTEN,
    Sizing.FROM_DATA: FROM_DATA,
    Sizing.UNKNOWN: UNKNOWN,
    Sizing.FOR_RANKS: FOR_RANKS,
}


@pytest.mark.parametrize(("code", "sizing"), [(it, key) for key in CASES for it in CASES[key]])
def test_arguments_are_followed_to_where_they_come_from(tmp_path, code, sizing):
    enter_script()  # as a command does, so that the calls of schedulers are recorded
    (script := tmp_path / "train.py").write_text(START + code)
    assert sizing_of(runpy.run_path(str(script))["it"]) is sizing
