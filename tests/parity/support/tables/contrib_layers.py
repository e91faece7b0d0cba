"""The contrib layers and small models: initial weights, outputs, gradients and random draws."""

import probe
import torch
from catalyst.contrib import models
from torch import nn

from tables.contrib_release import RELEASE, package

OLD = RELEASE < (20,)
layers, lama = package("modules"), package("modules.lama")

torch.manual_seed(0)
ROWS, STEPS, MAPS = torch.randn(6, 4), torch.randn(2, 5, 4), torch.randn(2, 4, 3, 5)
LABELS = torch.tensor([0, 2, 1, 0, 4, 1])
MASK = torch.tensor([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]]).unsqueeze(2)


def summary(tensor):
    return None if tensor is None else [list(tensor.shape), *probe.fingerprint(tensor)]


def row(label, layer, first, *others):
    """Two calls, so that what a call leaves in the layer shows."""
    seen = {"keys": list(layer.state_dict()), "built": probe.fingerprint(layer.state_dict())}
    first = first.clone().requires_grad_()
    for call in ("first", "second"):
        result = layer(first, *others)
        outputs = result if isinstance(result, tuple) else [result]
        sum((it.flatten() * torch.arange(it.numel()).sin()).sum() for it in outputs).backward()
        seen[call] = [summary(output) for output in outputs]
    seen["gradients"] = [summary(it.grad) for it in (first, *layer.parameters())]
    seen["after"] = probe.fingerprint(layer.state_dict())
    probe.record(label, {**seen, "next": torch.rand(())})


def shared():
    row("Flatten", layers.Flatten(), MAPS)
    row("Flatten vector", layers.Flatten(), ROWS[0])
    row("Lambda", layers.Lambda(lambda_fn=torch.sin), ROWS)
    for kind in ("Avg", "Max", "Concat", "Attn", "AvgAttn", "MaxAttn", "ConcatAttn"):
        pool = getattr(layers, f"Global{kind}Pool2d")
        row(kind, pool(4, activation_fn=nn.Tanh) if "Attn" in kind else pool(), MAPS)
        probe.record("out_features", pool.out_features(in_features=7))
    size = {"features_in" if OLD else "in_features": 4}
    for kind in ("Last", "Avg", "Max"):
        row(kind, getattr(lama, f"Temporal{kind}Pooling")(), STEPS)
    row("DropLast", lama.TemporalDropLastWrapper(net=lama.TemporalAvgPooling()), STEPS)
    row("attention", layers.TemporalAttentionPooling(**size), STEPS)
    wide = {"kernel_size": 3, "padding": 1}
    row("tanh attention", layers.TemporalAttentionPooling(4, "tanh", **wide), STEPS)
    groups = ["max", "last_droplast", "sigmoid", {"key": "tanh_droplast", **wide}]
    for pool in (
        layers.TemporalConcatPooling(**size, history_len=5),
        layers.LamaPooling(**size),
        layers.LamaPooling(**size, groups=groups),
    ):
        row(type(pool).__name__, pool, STEPS)
        probe.record("size", pool.features_out if OLD else pool.out_features)
    probe.record("groups", layers.LamaPooling.available_groups)


def noisy_and_flows():
    row("NoisyLinear", layers.NoisyLinear(4, 5, sigma_init=0.3), ROWS)
    row("NoisyFactorized", layers.NoisyFactorizedLinear(4, 3, sigma_zero=0.9), ROWS)
    row("NoisyFactorized, no bias", layers.NoisyFactorizedLinear(4, 3, bias=False), ROWS)
    row("tanh squashing", layers.SquashingLayer(), ROWS.relu(), ROWS[:, 0])
    row("sigmoid squashing", layers.SquashingLayer(nn.Sigmoid), ROWS, ROWS[:, 0])
    for parity in ("odd", "even"):
        layer = layers.CouplingLayer(3, nn.Linear, nn.Tanh, bias=parity == "odd", parity=parity)
        row(parity, layer, ROWS[:, :3], torch.randn(6, 6), ROWS[:, 3])


def nets():
    parts = {
        "layer_fn": {"module": nn.Linear, "bias": True},
        "norm_fn": nn.LayerNorm,
        "dropout_fn": {"module": nn.Dropout, "p": 0.3},
        "activation_fn": [nn.Tanh, {"module": nn.LeakyReLU, "negative_slope": 0.2}, None],
    }
    for residual in (False, True, "soft"):
        row(
            f"residual {residual}",
            models.SequentialNet([4, 5, 5, 3], **parts, residual=residual),
            ROWS,
        )
    order = ["act", "norm", "layer"]
    row(
        "reordered",
        models.SequentialNet([4] * 4, **parts, residual="hard", layer_order=order),
        ROWS,
    )
    row("ResidualWrapper", models.ResidualWrapper(net=nn.Linear(4, 4)), ROWS)
    row("linear defaults", models.get_linear_net(2, history_len=2), ROWS)
    net = models.get_linear_net(4, 1, [5, 3], [True, False], nn.LayerNorm, [0.5, None], nn.ReLU)
    row("linear", net, ROWS)
    row("convolution defaults", models.get_convolution_net(1), torch.randn(1, 1, 36, 36))
    net = models.get_convolution_net(
        2, 2, [6, 4], [2, 1], [1, 2], [2, 1], True, nn.BatchNorm2d, 0.2, nn.ELU
    )
    row("convolution", net, MAPS)


def only_20():
    row("Normalize", layers.Normalize(p=1, dim=0), ROWS)
    row("RMSNorm", layers.RMSNorm(4), ROWS)
    row("scSE", layers.scSE(4, r=1), MAPS)
    row("SoftMax", layers.SoftMax(4, num_classes=5), ROWS)
    row("ArcMarginProduct", layers.ArcMarginProduct(4, 5), ROWS)
    for name in ("AdaCos", "ArcFace", "SubCenterArcFace", "CosFace", "CurricularFace"):
        row(name, getattr(layers, name)(4, 5), ROWS, LABELS)
    probe.record("by keyword", layers.SubCenterArcFace(4, 5)(input=ROWS, label=LABELS))
    net = models.SimpleConv(features_dim=3)
    probe.record("SimpleConv", [probe.fingerprint(net), net(torch.randn(2, 1, 28, 28))])


def hydra():
    def net(*hiddens, **more):
        return {"hiddens": list(hiddens), "layer_fn": {"module": "Linear", "bias": True}, **more}

    aliased = net(5, normalize_output=True)
    branch = {"_hidden": net(5, activation_fn="ReLU"), "left": net(2), "_deep": {"leaf": net(3, 1)}}
    for settings in (
        {"heads_params": {"only": net(2)}, "in_features": 4},
        {
            "heads_params": {"one": aliased, "_branch": branch, "two": aliased},
            "encoder_params": net(4, 5, activation_fn="Tanh", normalize_output=True),
            "embedders_params": {"a": 5, "b": {"num_embeddings": 6, "normalize_output": True}},
        },
    ):
        model = models.Hydra.get_from_params(**settings)
        outputs = model(ROWS, **dict.fromkeys(settings.get("embedders_params", ()), LABELS))
        probe.record("Hydra", [list(model.state_dict()), list(outputs), outputs])
        probe.record("as a tuple", model.forward_tuple(ROWS))


def since_21():
    row("Normalize", layers.Normalize(p=1, dim=0), ROWS)
    row("ResidualBlock", layers.ResidualBlock(block=nn.Linear(4, 4)), ROWS)
    row("RMSNorm", layers.RMSNorm(4), ROWS)
    row("RMSNorm with bias", layers.RMSNorm(dimension=4, epsilon=0.5, is_bias=True), ROWS)
    row("cSE", layers.cSE(4, r=2), MAPS)
    row("sSE", layers.sSE(in_channels=4), MAPS)
    row("scSE", layers.scSE(4, r=1), MAPS)
    for settings in ({}, {"p": 2, "p_trainable": True, "eps": 0.1}, {"p": float("inf")}):
        row(f"GeM2d {settings}", layers.GeM2d(**settings), MAPS)
    for ratio in (1.0, 0.7):
        layer = layers.FactorizedLinear(nn.Linear(4, 3), dim_ratio=ratio)
        # The signs of singular vectors vary by platform; their product does not.
        seen = [list(layer.state_dict()), layer.u.shape, layer.u.abs(), layer(ROWS)]
        probe.record("FactorizedLinear", [*seen, layer.in_features, layer.out_features])
    for name in ("TemporalAvgPooling", "TemporalMaxPooling"):
        row(f"masked {name}", getattr(layers, name)(), STEPS, MASK)
    row("masked lama", layers.LamaPooling(4, ["avg", "last", "max_droplast", "tanh"]), STEPS, MASK)
    row("SoftMax", layers.SoftMax(4, num_classes=5), ROWS)
    row("ArcMarginProduct", layers.ArcMarginProduct(4, 5), ROWS)
    for name in ("AMSoftmax", "ArcFace", "SubCenterArcFace", "CosFace", "CurricularFace"):
        head = getattr(layers, name)
        row(name, head(4, 5), ROWS, LABELS)
        row(f"{name}, wide margin", head(4, 5, s=3, m=1.7), ROWS, LABELS)
        row(f"{name}, no labels", head(in_features=4, out_features=5), ROWS)
    row("clamped", layers.AMSoftmax(4, 5, eps=0.4), ROWS, LABELS)
    row("two centres", layers.SubCenterArcFace(4, 5, k=2, eps=0.3), ROWS, LABELS)
    row("AdaCos", layers.AdaCos(4, 5), ROWS, LABELS)
    row("AdaCos, evaluating", layers.AdaCos(4, 5).eval(), ROWS, LABELS)
    row("AdaCos, no labels", layers.AdaCos(4, 5), ROWS)
    head = layers.AdaCos(4, 5)
    row("AdaCos, small angles", head, head.weight.detach()[LABELS] + 0.1 * ROWS, LABELS)
    digits = torch.randn(4, 1, 28, 28)
    for net in (
        models.MnistSimpleNet(3),
        models.MnistSimpleNet(3, False),
        models.MnistBatchNormNet(3),
    ):
        probe.record(type(net).__name__, [probe.fingerprint(net), net.eval()(digits)])


shared()
SECTIONS = {
    19: [noisy_and_flows, nets],
    20: [nets, hydra, only_20],
    21: [nets, hydra, since_21],
    22: [since_21],
}
for section in SECTIONS[RELEASE[0]]:
    section()
