"""The contrib optimizers and schedulers over several steps, with several parameter groups."""

import probe
import torch
from torch import nn

from tables.contrib_release import RELEASE, package

optimizers, schedulers = package("optimizers"), package("schedulers")
OLD = RELEASE < (21,)


def train(label, build, second_group=None, schedule=None):
    """One tensor starts at zero, one is long, one is scale-invariant, one misses some steps."""
    torch.manual_seed(0)
    shapes = {"rows": (3, 4), "whole": (3, 4), "long": (4, 3), "zero": (3,), "seldom": (3,)}
    weights = {name: nn.Parameter(torch.randn(shape)) for name, shape in shapes.items()}
    weights["zero"].data.zero_()
    weights["long"].data.mul_(5)
    rows, whole, long, zero, seldom = weights.values()
    groups = [{"params": [rows, whole]}, {"params": [long, zero, seldom], **(second_group or {})}]
    optimizer = build(groups)
    scheduler = schedule and schedule(optimizer)
    for step in range(14):
        features = torch.randn(8, 4)
        matrix = nn.functional.normalize(rows) + 3 * whole / whole.norm() + long.T / 5
        outputs = features @ matrix.T + zero + (seldom if step % 3 else 0)
        for weight in weights.values():
            weight.grad = None
        (outputs - features[:, :3]).pow(2).mean().backward()
        optimizer.step()
        if scheduler:
            scheduler.step()
        if step in (0, 6, 13):
            probe.record(f"{label}, step {step}", probe.fingerprint(weights))
    saved = optimizer.state_dict()
    state = saved.get("state") or saved["fast_state"]
    probe.record("saved", [sorted(saved), saved["param_groups"], state[0], state[4]])


def one_cycle(optimizer):
    return schedulers.OneCycleLRWithWarmup(optimizer, 12, (0.1, 0.01), warmup_steps=3)


def rows(name, *settings):
    kind = getattr(optimizers, name)
    for setting in settings:
        train(f"{name} {setting}", lambda groups, setting=setting: kind(groups, **setting))
    other = {"lr": 0.02, "weight_decay": 0.2, "betas": (0.5, 0.7), "momentum": 0.5}
    del other["betas" if name == "SGDP" else "momentum"]
    train(f"{name}, two groups", lambda groups: kind(groups, lr=0.1), other)
    train(f"{name}, scheduled", lambda groups: kind(groups, lr=0.05), schedule=one_cycle)


TUNED = {"lr": 0.1, "betas": (0.8, 0.9), "eps": 0.01, "weight_decay": 0.05}
rows("RAdam", {}, TUNED)
rows("Lamb", {}, TUNED, {**TUNED, "adam": True})
rows("QHAdamW", {}, {**TUNED, "nus": (1.0, 0.6)})
if RELEASE >= (20,):
    PROJECTION = {"delta": 0.3, "wd_ratio": 0.4, "nesterov": True}
    SGD = {"lr": 0.1, "momentum": 0.8, "weight_decay": 0.05, "dampening": 0.2}
    rows("Ralamb", {}, TUNED)
    rows("AdamP", {}, TUNED, {**TUNED, **PROJECTION})
    rows("SGDP", {"lr": 0.1}, SGD, {**SGD, **PROJECTION})

train("Lookahead", lambda groups: optimizers.Lookahead(optimizers.RAdam(groups, lr=0.1)))
train(
    "Lookahead, scheduled",
    lambda groups: optimizers.Lookahead(optimizers.Lamb(groups, lr=0.1), k=3, alpha=0.3),
    schedule=one_cycle,
)


def follow(optimizer, scheduler, steps):
    seen = []
    for _ in range(steps):
        groups = optimizer.param_groups
        seen.append([[it["lr"], it.get("betas", it.get("momentum"))] for it in groups])
        optimizer.step()
        scheduler.step()
    return seen


for kind, settings in [
    (torch.optim.Adam, {}),
    (torch.optim.SGD, {"warmup_steps": 2, "decay_steps": 2, "lr_range": (0.5, 0.1, 0.01)}),
    (torch.optim.SGD, {"warmup_steps": 1, "init_lr": 0.3, "init_momentum": 0.5}),
    (
        torch.optim.Adam,
        {"warmup_fraction": 0.45, "decay_fraction": 0.2, "momentum_range": (0.6, 0.7)},
    ),
]:
    two_groups = [{"params": [nn.Parameter(torch.ones(1))], "lr": rate} for rate in (0.1, 0.2)]
    optimizer = kind(two_groups, lr=0.05)
    scheduler = schedulers.OneCycleLRWithWarmup(optimizer, num_steps=6, **settings)
    probe.record(f"one cycle {settings}", follow(optimizer, scheduler, 8))
    names = ("loader_len", "current_step") if OLD else ("loader_batch_len", "current_batch_step")
    scheduler.recalculate(**dict(zip(names, (3, 1), strict=True)))
    probe.record("in batches", follow(optimizer, scheduler, 17))
    scheduler.reset()
    probe.record("reset", follow(optimizer, scheduler, 3))
    probe.record("saved", scheduler.state_dict())
