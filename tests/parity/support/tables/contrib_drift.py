"""The contrib classes whose formula, defaults or names changed from one release to another."""

import probe
import torch
from catalyst.contrib import models
from torch import nn

from tables.contrib_release import RELEASE, package

losses, layers = package("criterion"), package("modules")

torch.manual_seed(0)
ROWS, OTHERS, STEPS = torch.randn(6, 4), torch.randn(6, 4), torch.randn(2, 5, 4)
LABELS, FLAGS = torch.tensor([0, 2, 1, 0, 2, 1]), torch.tensor([0.0, 1, 1, 0, 1, 0])
MAPS, MASKS = torch.randn(2, 4, 3, 2), (torch.rand(2, 4, 3, 2) > 0.5).float()
MASKS[:, 2] = 0


def row(label, module, first, *others):
    first = first.clone().requires_grad_()
    value = module(first, *others)
    value = value[0] if isinstance(value, tuple) else value
    if value.requires_grad:
        (value.flatten() @ torch.linspace(1.5, 2, value.numel())).backward()
    numbers = [None if it is None else probe.fingerprint(it) for it in (value, first.grad)]
    probe.record(label, [value.shape, numbers, list(module.state_dict()), torch.rand(())])


def overlaps():
    for name in ("DiceLoss", "IoULoss", "BCEDiceLoss", "BCEIoULoss"):
        loss = getattr(losses, name)
        row(name, loss(), MAPS, MASKS)
        row(f"{name}, tuned", loss(eps=2, activation="Softmax2d"), MAPS, MASKS)
        row(f"{name}, hard", loss(threshold=0.6), MAPS, MASKS)
        row(f"{name}, empty", loss(threshold=0.6), -MAPS.abs(), 0 * MASKS)
        # Where these releases broadcast, they gave a vector, which crashed `backward`.
        is_vector = name == "IoULoss" and (19, 12) <= RELEASE <= (20, 1, 1)
        if RELEASE < (20, 12) and "BCE" not in name and not is_vector:
            row(f"{name}, broadcast", loss(), MAPS[:, :1], MASKS[:, 0])


def other_losses():
    if RELEASE < (21, 6):
        row("Huber", losses.HuberLoss(0.3), ROWS, OTHERS, OTHERS.abs())
        probe.record("Huber", losses.HuberLoss(reduction="sum")(y_pred=ROWS, y_true=OTHERS))
    else:
        row("torch's Huber", losses.HuberLoss("sum", 0.3), ROWS, OTHERS)
    row("contrastive", losses.ContrastiveEmbeddingLoss(3), ROWS, OTHERS, FLAGS)
    if RELEASE >= (19, 12, 3):
        row("distance", losses.ContrastiveDistanceLoss(2, "sum"), ROWS[:, 0].abs(), FLAGS)
        first = "input" if RELEASE < (20, 7) else "input_"
        symmetric = losses.SymmetricCrossEntropyLoss(0.3)
        probe.record("symmetric", symmetric(**{first: ROWS.softmax(1)}, target=LABELS))
    if RELEASE >= (20, 7):
        row("masked", losses.MaskCrossEntropyLoss(ignore_index=1), ROWS, LABELS, FLAGS)
    elif RELEASE >= (19, 12):
        masked = package("criterion.ce").MaskCrossEntropyLoss(OTHERS[0].abs(), mask_name="kept")
        row("masked", masked, ROWS, {"targets": LABELS, "kept": FLAGS})
    if RELEASE >= (21, 9):
        row("SupCon", losses.SupervisedContrastiveLoss(2.0), ROWS / 2, LABELS)


def poolings():
    size = {"features_in" if RELEASE < (20, 1, 3) else "in_features": 4}
    row("lama", layers.LamaPooling(**size), STEPS)
    row("chosen", layers.LamaPooling(4, ["tanh", "max", "sigmoid", "avg", "last"]), STEPS)
    if RELEASE < (19, 9, 2):
        row("all steps", layers.LamaPooling(4, poolings=["tanh_all", "sigmoid"]), STEPS)
        row("attention", layers.TemporalAttentionPooling(4, pooling="tanh"), STEPS)
    if (20, 5) <= RELEASE < (20, 7):
        gates = package("modules.se")
        row("channels", gates.SqueezeAndExcitation(4, r=2), MAPS)
        row("pixels", gates.ChannelSqueezeAndSpatialExcitation(4), MAPS)
        row("both", gates.ConcurrentSpatialAndChannelSqueezeAndChannelExcitation(4, 1), MAPS)


def early_nets():
    row("defaults", models.SequentialNet([4, 5, 3]), ROWS)
    parts = {"norm_fn": "LayerNorm", "activation_fn": "Tanh", "dropout": 0.3, "bias": False}
    for residual in (True, "soft"):
        row(f"residual {residual}", models.SequentialNet([4] * 3, **parts, residual=residual), ROWS)
    if RELEASE < (19, 9, 2):
        return
    switched = RELEASE == (19, 9, 2)
    row("linear defaults", models.get_linear_net(2, 2), ROWS)
    net = models.get_linear_net(4, 1, [4, 3], True, switched or "BatchNorm1d", 0.5, "Tanh", "soft")
    row("linear", net, ROWS)
    row("convolution defaults", models.get_convolution_net(1), torch.randn(1, 1, 36, 36))
    shape = (2, 2, [6, 4], [2, 1], [1, 1], [2, 1], True)
    row("convolution", models.get_convolution_net(*shape, switched or "BatchNorm2d", 0.2), MAPS)


def one_cycle():
    schedulers = package("schedulers")
    optimizer = torch.optim.SGD([nn.Parameter(torch.ones(1))], lr=0.1, momentum=0.5)
    scheduler, seen = schedulers.OneCycleLR(optimizer, 5, (0.5, 0.1) if EARLY_CYCLE else 7), []
    for _ in range(6):
        seen.append([optimizer.param_groups[0][key] for key in ("lr", "momentum")])
        optimizer.step()
        scheduler.step()
    probe.record("OneCycleLR", seen)


EARLY_CYCLE = RELEASE < (19, 10, 2)
other_losses()
poolings()
one_cycle()
if RELEASE < (21,):
    overlaps()
if RELEASE < (19, 9, 5):
    early_nets()
if RELEASE < (20, 3, 3):
    row("coupling", layers.CouplingLayer(2, "Linear"), ROWS[:, :2], ROWS, ROWS[:, 0])
