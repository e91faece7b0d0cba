"""Contrib layers and optimizers that are told their parts by a registered name."""

import probe
import torch
from torch import nn

from tables.contrib_release import RELEASE, package


class Cube(nn.Module):
    def forward(self, x):
        return x**3


torch.manual_seed(0)
MAPS, ROWS = torch.randn(2, 4, 3, 3), torch.randn(3, 4)

layers = package("modules")
if RELEASE < (20,):
    from catalyst.contrib import models, registry

    registry.Module(Cube)
    activations, inner = ["Sigmoid", "Cube"], {"optimizer": "RAdam", "lr": 0.1}
    net = models.SequentialNet([4, 5, 2], "NoisyLinear", "LayerNorm", {"module": "Cube"}, "ReLU")
    probe.record("SequentialNet", net(ROWS))
    probe.record("linear net", models.get_linear_net(4, features=[2], activation="Tanh")(ROWS))
    probe.record("squashing", layers.SquashingLayer("Sigmoid")(ROWS, ROWS[:, 0]))
    probe.record(
        "coupling", layers.CouplingLayer(2, "Linear", "ReLU")(ROWS[:, :2], ROWS, ROWS[:, 0])
    )
elif RELEASE < (21,):
    from catalyst import registry
    from catalyst.contrib import models

    registry.Module(Cube)
    activations, inner = ["Sigmoid", "Cube"], {"optimizer": "RAdam", "lr": 0.1}
    net = models.SequentialNet([4, 5, 2], "Linear", "RMSNorm", {"module": "Cube"}, "ReLU")
    probe.record("SequentialNet", net(ROWS))
elif RELEASE < (22,):
    from catalyst.contrib import models
    from catalyst.registry import Registry

    Registry(Cube)
    activations, inner = ["Sigmoid", "torch.nn.Tanh", "Cube"], {"_target_": "RAdam", "lr": 0.1}
    net = models.SequentialNet([4, 5, 2], "Linear", "RMSNorm", {"module": "Cube"}, "ReLU")
    probe.record("SequentialNet", net(ROWS))
else:
    from catalyst.registry import REGISTRY

    REGISTRY.add(Cube)
    activations, inner = ["torch.nn.Tanh", "Cube"], {"_target_": "torch.optim.SGD", "lr": 0.1}

for kind in ("Attn", "AvgAttn", "MaxAttn", "ConcatAttn"):
    for activation in activations:
        pool = getattr(layers, f"Global{kind}Pool2d")(4, activation)
        probe.record(f"{kind} {activation}", pool(MAPS).flatten())

Lookahead = package("optimizers").Lookahead
weight = nn.Parameter(ROWS[0].clone())
optimizer = Lookahead.get_from_params(params=[weight], base_optimizer_params=inner, k=2, alpha=0.3)
for _ in range(5):
    weight.grad = weight.detach().cos()
    optimizer.step()
probe.record("Lookahead", [type(optimizer.optimizer).__name__, weight])
