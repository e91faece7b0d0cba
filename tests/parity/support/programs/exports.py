"""`-m programs.exports LINE...`: runs the lines, and records what the models written compute."""

import sys
from pathlib import Path

import probe
import torch

from programs import call

features = torch.linspace(-1, 1, 128).view(2, 64)
for line in sys.argv[1:]:
    before = set(Path().rglob("*.pth"))
    call(line)
    written = {}
    for path in sorted(set(Path().rglob("*.pth")) - before):
        if " trace " in line:
            model = torch.jit.load(str(path))
            needs_grad = [weight.requires_grad for weight in model.parameters()]
            written[str(path)] = [model(features).tolist(), model.training, needs_grad]
        elif " quantize " in line:
            state = torch.load(path, weights_only=False)
            weight, _ = state["head._packed_params._packed_params"]
            written[str(path)] = [list(state), probe.fingerprint(weight.dequantize())]
        elif " swa " in line:
            written[str(path)] = probe.fingerprint(torch.load(path))
    probe.record(line, list(written.items()))
