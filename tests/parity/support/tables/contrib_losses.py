"""Values and gradients of the contrib losses, and where each leaves the random generator."""

import importlib

import probe
import torch
from torch import nn

from tables.contrib_release import RELEASE, package

OLD = RELEASE < (20,)
losses = package("criterion")
focal = importlib.import_module("catalyst.dl.utils.criterion" if OLD else "catalyst.metrics")
lovasz = package("criterion.lovasz")

torch.manual_seed(0)
LEFT, RIGHT = torch.randn(6, 4), torch.randn(6, 4)
LABELS, FLAGS = torch.tensor([0, 2, 1, 0, 2, 1]), torch.tensor([0.0, 1, 1, 0, 1, 0])
MAPS, MASKS = torch.randn(2, 3, 3, 2), (torch.rand(2, 3, 3, 2) > 0.5).float()
MASKS[:, 2] = 0
PIXELS = torch.randint(3, (2, 3, 2))
PIXELS[1] %= 2
VOIDS = MASKS.masked_fill(torch.rand(MASKS.shape) > 0.8, 9)


def row(label, loss, /, *args, **kwargs):
    """The gradient is that of the first argument, under an uneven weighting of the result."""
    given = [*args, *kwargs.values()]
    given[0] = first = given[0].clone().requires_grad_()
    value = loss(*given[: len(args)], **dict(zip(kwargs, given[len(args) :], strict=True)))
    if value.requires_grad:
        (value.flatten() @ torch.linspace(1.5, 2, value.numel())).backward()
    probe.record(label, {"value": value, "gradient": first.grad, "next": torch.rand(())})


def rows(name, settings, /, *args, **kwargs):
    for setting in settings:
        row(f"{name} {setting}", getattr(losses, name)(**setting), *args, **kwargs)


def shared():
    binary = (RIGHT > 0).long()
    for reduction in ("mean", "sum", "none", "batchwise_mean"):
        row(f"focal {reduction}", focal.sigmoid_focal_loss, LEFT, binary, 1.5, 0.7, reduction)
        row(f"reduced {reduction}", focal.reduced_focal_loss, LEFT, binary, 0.4, 3, reduction)
    row("focal soft", focal.sigmoid_focal_loss, LEFT, RIGHT.sigmoid(), alpha=None)
    row("focal defaults", focal.sigmoid_focal_loss, outputs=LEFT, targets=binary)
    row("reduced defaults", focal.reduced_focal_loss, outputs=LEFT, targets=binary)
    tuned = [
        {},
        {"reduced": True, "threshold": 0.3},
        {"gamma": 1, "alpha": 0.6, "reduction": "sum"},
    ]
    rows("FocalLossBinary", tuned, logits=LEFT, targets=binary)
    rows("FocalLossBinary", [{"ignore": 9}], MAPS, VOIDS)
    rows("FocalLossMultiClass", [*tuned, {"ignore": 1, "reduction": "none"}], LEFT, LABELS)
    rows("FocalLossMultiClass", [{}], MAPS, PIXELS)

    rows("NaiveCrossEntropyLoss", [{}, {"size_average": False}], LEFT, RIGHT.softmax(1))
    rows("NaiveCrossEntropyLoss", [{}], MAPS, MASKS)
    rows("NaiveCrossEntropyLoss", [{}], MAPS[0], MASKS[0])
    wings = [{}, {"width": 1, "curvature": 2, "reduction": "sum"}, {"reduction": "none"}]
    rows("WingLoss", wings, outputs=3 * LEFT, targets=RIGHT)

    voids = [{"ignore": 9}, {"ignore": 9, "per_image": True}]
    rows("LovaszLossBinary", [{}, {"per_image": True}], logits=MAPS[:, 0], targets=MASKS[:, 0])
    rows("LovaszLossBinary", voids, MAPS[:, 0], VOIDS[:, 0])
    rows("LovaszLossBinary", voids, MAPS[:, 0], torch.full_like(MAPS[:, 0], 9))
    rows("LovaszLossMultiLabel", voids, MAPS, VOIDS)
    rows("LovaszLossMultiClass", [{}, {"per_image": True}, {"ignore": 1}], MAPS.softmax(1), PIXELS)
    rows("LovaszLossMultiClass", [{}], MAPS[:, 0].sigmoid(), PIXELS)
    for classes in ("all", [0, 2]):
        row(f"lovasz {classes}", lovasz._lovasz_softmax, MAPS.softmax(1), PIXELS % 2, classes)
    row("lovasz hinge", lovasz._lovasz_hinge, MAPS[:, 1], MASKS[:, 1])


def only_19():
    regions = [
        {},
        {"eps": 2, "activation": "Softmax2d"},
        {"threshold": 0.4},
        {"activation": "none"},
    ]
    rows("DiceLoss", regions, logits=MAPS, targets=MASKS)
    rows("IoULoss", regions, outputs=MAPS, targets=MASKS)
    weights = [{"bce_weight": 0}, {"dice_weight": 0}, {"bce_weight": 0.2, "dice_weight": 3}]
    rows("BCEDiceLoss", regions + weights, MAPS, MASKS)
    rows("BCEIoULoss", [*regions, {"reduction": "sum"}], MAPS, MASKS)
    reductions = [{}, {"reduction": "sum"}, {"reduction": None}]
    rows("HuberLoss", [*reductions, {"clip_delta": 0.3}], y_pred=LEFT, y_true=RIGHT)
    rows("HuberLoss", [{}], LEFT, RIGHT, RIGHT.abs())
    rows("ContrastiveEmbeddingLoss", [*reductions, {"margin": 3}], x0=LEFT, x1=RIGHT, y=FLAGS)
    rows("ContrastiveDistanceLoss", [{}, {"margin": 2}], dist=LEFT[:, 0].abs(), y=FLAGS)
    rows("NaiveCrossEntropyLoss", [{}], input=LEFT, target=RIGHT.softmax(1))
    center = losses.CenterLoss(num_classes=5, feature_dim=4)
    row("CenterLoss", center, feature=LEFT, label=LABELS)
    probe.record("centres", [center.state_dict(), center.centers.grad])


def regions_and_regression():
    modes = [{}, {"mode": "micro", "eps": 0.5}, {"mode": "weighted", "weights": [0.2, 0.5, 0.9]}]
    modes.append({"class_dim": -1})
    masks = {"outputs": MAPS.sigmoid(), "targets": MASKS}
    for name in ("DiceLoss", "IoULoss", "SmoothingDiceLoss"):
        rows(name, modes, **masks)
    rows("SmoothingDiceLoss", [{"mode": "per-class"}], **masks)
    tverskys = [{"alpha": 0.3, **mode} for mode in [*modes, {"beta": 0.2}]]
    rows("TrevskyLoss", tverskys, **masks)
    rows("FocalTrevskyLoss", [*tverskys, {"alpha": 0.8, "gamma": 0.5}], **masks)
    hubers = [{}, {"clip_delta": 0.3, "reduction": "sum"}, {"reduction": None}]
    rows("HuberLossV0", hubers, output=LEFT, target=RIGHT, weights=RIGHT.abs())
    rows("RSquareLoss", [{}], LEFT, RIGHT)
    rows("QuantileRegressionLoss", [{"num_atoms": 4, "clip_delta": 0.5}], LEFT, RIGHT)
    atoms = [{"num_atoms": 4, "v_min": -1, "v_max": 2}]
    rows("CategoricalRegressionLoss", atoms, LEFT, RIGHT, 2 * LEFT.flip(0))
    rows("SymmetricCrossEntropyLoss", [{}, {"alpha": 0.2, "beta": 3}], LEFT.softmax(1), LABELS)
    rows("SymmetricCrossEntropyLoss", [{}], input_=LEFT, target=LABELS)
    rows("MaskCrossEntropyLoss", [{}, {"label_smoothing": 0.2}], LEFT, LABELS, FLAGS)


class FixedTriplets:
    def sample(self, features, labels):
        probe.record("sampled labels", labels)
        return features[:3], features[[3, 4, 5]], features[[1, 2, 0]]


def views():
    rows("BarlowTwinsLoss", [{}, {"offdiag_lambda": 0.1, "eps": 0.5}], LEFT, RIGHT)
    temperatures = [{"tau": 0.5}, {"tau": 2, "reduction": "sum"}, {"tau": 1, "reduction": "none"}]
    rows("NTXentLoss", temperatures, features1=LEFT, features2=RIGHT)
    temperatures.append({"tau": 0.5, "pos_aggregation": "out"})
    rows("SupervisedContrastiveLoss", temperatures, features=LEFT, targets=LABELS % 2)


def embeddings():
    margins = [{}, {"margin": 3, "reduction": "sum"}, {"reduction": None}]
    rows("ContrastiveEmbeddingLoss", margins, LEFT, RIGHT, FLAGS)
    rows("ContrastiveDistanceLoss", margins, distance_pred=LEFT[:, 0].abs(), distance_true=FLAGS)
    for name in ("ContrastivePairwiseEmbeddingLoss", "TripletPairwiseEmbeddingLoss"):
        rows(name, margins, embeddings_pred=LEFT, embeddings_true=RIGHT)
    if RELEASE >= (21,):
        views()
    circle = [{"margin": 0.25, "gamma": 8}]
    rows("CircleLoss", circle, nn.functional.normalize(LEFT), LABELS)
    rows("MarginLoss", [{}, {"alpha": 1, "beta": 2, "skip_labels": [0, 1]}], LEFT, LABELS)
    for labels in (LABELS, LABELS - 3, torch.arange(6)):
        for name in ("TripletLoss", "TripletLossV2", "MarginLoss"):
            rows(name, [{}], embeddings=LEFT, targets=labels)
    rows("TripletLoss", [{"margin": 2}], LEFT, LABELS)
    rows("TripletLossV2", [{"margin": 1}], LEFT, LABELS - 4)
    row("sampler", losses.TripletMarginLossWithSampler(2, FixedTriplets()), LEFT, LABELS[:, None])
    functional = package("criterion.functional")
    for distance in (functional.euclidean_distance, functional.cosine_distance):
        row(distance.__name__, distance, LEFT, RIGHT[:3])
    probe.record("batch_all", functional.batch_all(LABELS[:4], exclude_negatives=False))
    probe.record("negative mask", functional.create_negative_mask(LABELS[:4] - 1, 1))


def ranking():
    for name in ("BPRLoss", "LogisticLoss", "HingeLoss"):
        rows(name, [{}], positive_score=LEFT, negative_score=RIGHT)
    rows("BPRLoss", [{"gamma": 0.1}], LEFT, RIGHT)
    rows("AdaptiveHingeLoss", [{}], positive_score=LEFT[0], negative_scores=RIGHT)
    relevant = nn.functional.one_hot(LABELS, 8).float()
    scores = torch.cat([LEFT, RIGHT], 1) + 1.5 * relevant
    rows("WARPLoss", [{}, {}, {"max_num_trials": 2}], outputs=scores, targets=relevant)
    rows("WARPLoss", [{}], scores, relevant + relevant.roll(1, 1))
    star = losses.RocStarLoss(delta=0.5, sample_size=9, sample_size_gamma=20, update_gamma_each=2)
    for step, flags in enumerate([FLAGS, 1 - FLAGS, 0 * FLAGS, FLAGS, FLAGS, 1 - FLAGS]):
        row(f"RocStarLoss {step}", star, LEFT[:, step % 4, None].sigmoid(), flags[:, None])


def gans():
    rows("MeanOutputLoss", [{}], LEFT, None)
    critic = nn.Sequential(nn.Flatten(), nn.Linear(18, 3), nn.Tanh(), nn.Linear(3, 1))
    penalty = losses.GradientPenaltyLoss()(MAPS, MASKS, lambda x, gain: gain * critic(x), [3])
    penalty.backward()
    probe.record("GradientPenaltyLoss", [penalty, critic[1].weight.grad, torch.rand(())])


shared()
LATER = [regions_and_regression, embeddings, ranking, gans]
for section in {19: [only_19], 20: [embeddings, gans]}.get(RELEASE[0], LATER):
    section()
