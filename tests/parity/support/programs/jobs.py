"""`-m programs.jobs LINE`: runs Hydra's jobs, and records the weights in each job's folder."""

import contextlib
import runpy
import sys
from pathlib import Path

import probe
import torch

from programs import call

if sys.argv[1] == "-m":
    sys.argv = sys.argv[2:]
    with contextlib.suppress(SystemExit):  # a failed job shows in what is recorded
        runpy.run_module(sys.argv[0], run_name="__main__")
else:
    call(sys.argv[1])
for path in sorted(Path("jobs").rglob("last.pth")):
    saved = torch.load(path, weights_only=False)
    weights = {key: saved[key] for key in saved if key.startswith("model") and "state_dict" in key}
    probe.record(str(path), probe.fingerprint(weights))
records = ("hydra_run.log", "overrides.yaml", "_config.json", "config.yaml")
probe.record("files", sorted(str(path) for name in records for path in Path("jobs").rglob(name)))
