"""Records what runs left in their log folders: `python -m releases19.report FOLDER...`."""

import json
import re
import sys
from pathlib import Path

import probe
import torch

_COUNTERS = ("stage", "epoch", "stage_epoch")


def report(folder):
    saved = Path(folder, "checkpoints")
    probe.record("files", sorted(it.name for it in saved.iterdir()))
    for name in ("best.pth", "last.pth"):
        content = torch.load(saved / name, weights_only=False)
        counters = [content.get(key) for key in _COUNTERS]
        weights = probe.fingerprint(content["model_state_dict"])
        probe.record(name, [sorted(content), counters, weights])
    for path in sorted(saved.glob("*.json")):
        probe.record(path.name, list(json.loads(path.read_text())))
    for path in Path(folder).glob("*.txt"):
        lines = re.findall(r"^(.*\)): .*_base/lr=(\S+)", path.read_text(), re.MULTILINE)
        probe.record(path.name, lines)
    curves = probe.scalars(folder)
    steady = {run: sorted(it for it in tags if "_time" not in it) for run, tags in curves.items()}
    probe.record("tags", steady)
    for run, tags in curves.items():
        probe.record(run, {tag: sorted(it) for tag, it in tags.items() if tag.startswith("loss")})


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        report(argument)
