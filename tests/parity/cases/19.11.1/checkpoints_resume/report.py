import json
import sys
from pathlib import Path

import probe
import torch

folder = Path(sys.argv[1], "checkpoints")
probe.record("checkpoints", probe.checkpoints(folder))

FIELDS = "stage", "epoch", "checkpoint_data", "valid_metrics", "epoch_metrics"
for name in "best.pth", "last.pth":
    content = torch.load(folder / name, weights_only=False)
    probe.record(name, {field: content[field] for field in FIELDS})
    probe.record("has optimizer", "optimizer_state_dict" in content)

full = torch.load(folder / "last_full.pth", weights_only=False)
optimizer = full["optimizer_state_dict"]
probe.record(
    "optimizer",
    {
        "steps": [state["step"] for state in optimizer["state"].values()],
        "decay": [group["weight_decay"] for group in optimizer["param_groups"]],
    },
)

metrics = json.loads((folder / "_metrics.json").read_text())
probe.record("_metrics.json keys", list(metrics))
probe.record("_metrics.json", metrics)
