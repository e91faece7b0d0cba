"""Wrote `objects.pth`, with bridge 0.1.0: objects whose pickles name bridge's classes."""

from pathlib import Path

import torch

from bridge.compat import v19, v20, v21, v22

torch.manual_seed(0)
features = torch.randn(2, 4)
models = [
    v19.contrib.models.SequentialNet([4, 5, 3], layer_fn="Linear"),
    v20.contrib.models.SequentialNet([4, 5, 3], layer_fn="Linear"),
    v21.contrib.models.SequentialNet([4, 5, 3], layer_fn="Linear"),
    torch.nn.Sequential(v22.contrib.layers.Normalize(), torch.nn.Linear(4, 3)),
]
parts = [
    (v19.contrib.criterion.HuberLoss(), v19.dl.AccuracyCallback()),
    (v20.contrib.nn.HuberLoss(), v20.dl.AccuracyCallback()),
    (v21.contrib.losses.HuberLossV0(), v21.dl.AccuracyCallback("logits", "targets")),
    (v22.contrib.losses.HuberLossV0(), v22.dl.AccuracyCallback("logits", "targets")),
]
stored = {
    generation: {"model": model, "output": model(features).detach(), "parts": pair}
    for generation, model, pair in zip((19, 20, 21, 22), models, parts, strict=True)
}
torch.save(stored | {"features": features}, Path(__file__).with_name("objects.pth"))
