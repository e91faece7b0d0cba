"""Reports the checkpoints that training left in a logdir."""

import json
import sys
from pathlib import Path

import probe
import torch

folder = Path(sys.argv[1], "checkpoints")
probe.record("checkpoints", probe.checkpoints(folder))

for name in ("best", "last"):
    saved = torch.load(folder / f"{name}.pth", weights_only=False)
    del saved["model_state_dict"]
    probe.record(f"{name}.pth", saved)

summary = json.loads((folder / "_metrics.json").read_text())
probe.record("_metrics.json keys", list(summary))
probe.record(
    "_metrics.json",
    {
        # A history entry is [path, main metric, validation metrics].
        key: [Path(value[0]).name, *value[1:]] if key.startswith("epoch_") else value
        for key, value in summary.items()
    },
)
