"""Models made through `catalyst`, whichever that is, and a small summary of what each does."""

import hashlib
import importlib
from pathlib import Path

import torch
from torch import nn

SMALL = {"num_classes": 2, "num_channels": 4, "num_blocks": 3}
FRESH = {"num_classes": 2, "pretrained": False}
THIN_FPN = {"decoder_params": {"pyramid_channels": 8}, "head_params": {"hid_channel": 32}}
PLAIN = {
    **{name: (name, {}) for name in ("Unet", "Linknet", "FPNUnet", "PSPnet")},
    "Unet with options": (
        "Unet",
        SMALL
        | {
            "encoder_params": {"activation": "ELU", "complexity": 2, "layers_indices": [1, 2]},
            "bridge_params": {"complexity": 0, "kernel_size": 5, "padding": 2},
            "decoder_params": {"pre_dropout_rate": 0.3, "align_corners": False},
            "head_params": {"upsample_scale": 2, "interpolation_mode": "bicubic"},
        },
    ),
    "Linknet with dropout": (
        "Linknet",
        SMALL
        | {
            "decoder_params": {
                "activation": None,
                "pre_dropout_rate": 0.25,
                "post_dropout_rate": 0.25,
                "upsample_scale": 2,
            },
            "head_params": {"dropout": 0.5},
        },
    ),
    "FPNUnet from level 2": (
        "FPNUnet",
        SMALL
        | THIN_FPN
        | {
            "encoder_params": {"layers_indices": [1, 2]},
            "head_params": {"hid_channel": 32, "dropout": 0.2},
        },
    ),
    "PSPnet without norms": (
        "PSPnet",
        SMALL
        | {"decoder_params": {"downsample_factor": 2, "use_batchnorm": False, "out_channels": 6}},
    ),
    "subclass": ("subclass", SMALL),
}
RESNET = {
    "ResnetUnet": ("ResnetUnet", {}),
    "ResnetLinknet": ("ResnetLinknet", {}),
    "ResnetFPNUnet": ("ResnetFPNUnet", THIN_FPN),
    "ResnetPSPnet": ("ResnetPSPnet", {}),
    "stages": ("ResnetEncoder", {"layers_indices": [0, 3]}),
    "ResnetUnet, fresh": ("ResnetUnet", FRESH),
    "ResnetLinknet, frozen": ("ResnetLinknet", {"encoder_params": {"requires_grad": False}}),
    "ResnetFPNUnet on ResNet-50": ("ResnetFPNUnet", {"arch": "resnet50"}),
}
FEATURES = {
    "features": ("features", {}),
    "features, attention": (
        "features",
        {
            "arch": "resnet18",
            "frozen": False,
            "pooling": "GlobalConcatAttnPool2d",
            "pooling_kwargs": {"activation_fn": "Tanh"},
        },
    ),
    "features, torch's pooling": (
        "features",
        {
            "arch": "resnet18",
            "pretrained": False,
            "cut_layers": 3,
            "pooling": "AdaptiveMaxPool2d",
            "pooling_kwargs": {"output_size": 2},
        },
    ),
}
BY_PATH = {
    "features, by path": ("features", {"pooling": "catalyst.contrib.layers.GlobalConcatPool2d"}),
    "one channel": ("one channel", {}),
}
CASES = PLAIN | RESNET | FEATURES | BY_PATH
# The first and the last release, and those on both sides of each change.
CASES_OF_RELEASE = {
    "19.6.3": [*PLAIN, *RESNET, *FEATURES],
    "19.8.8": ["ResnetUnet", "stages"],
    "19.9": ["ResnetUnet", "stages"],
    "20.2.4": ["Linknet", "ResnetPSPnet", "features"],
    "20.3.1": ["features"],
    "20.3.2": ["features"],
    "20.12": ["Unet with options", "subclass", "ResnetLinknet", *FEATURES],
    "21.10": [*PLAIN, *RESNET, *FEATURES],
    "21.12": [*FEATURES, *BY_PATH],
    "22.4": ["features", *BY_PATH],
}
# The names under which torchvision keeps the IMAGENET1K_V1 weights.
WEIGHT_FILES = {
    "resnet18": "resnet18-f37072fd.pth",
    "resnet34": "resnet34-b627a593.pth",
    "resnet50": "resnet50-0676ba61.pth",
}


def write_pretrained(torch_home):
    """Seeded weights in place of the real ones, which nothing here may download."""
    import torchvision

    folder = Path(torch_home, "hub", "checkpoints")
    folder.mkdir(parents=True)
    for arch, name in WEIGHT_FILES.items():
        torch.manual_seed(1000)
        torch.save(getattr(torchvision.models, arch)().state_dict(), folder / name)


def no_download(url, *args, **kwargs):
    raise AssertionError(f"other weights were asked for: {url}")


def _models(release, *paths):
    """The first of three paths up to 20.1.1, the second up to 21.10, and then the third."""
    numbers = tuple(map(int, release.split(".")))
    path = paths[(numbers > (20, 1, 1)) + (numbers > (21, 10))]
    return importlib.import_module(f"catalyst.contrib.models.{path}")


def segmentation(release):
    return _models(release, "segmentation", "cv.segmentation")


def features(release):
    return _models(release, "encoder.resnet", "cv.encoders.resnet", "resnet_encoder")


def _subclass(parts):
    class Step(parts.DecoderSumBlock):
        def _get_block(self, **kwargs):
            return nn.Conv2d(self.in_channels, self.out_channels, 3, 1, self.upsample_scale - 1)

    class Own(parts.UnetSpec):
        def _get_components(self, encoder, num_classes, bridge_params, decoder_params, head_params):
            widths, strides = encoder.out_channels, encoder.out_strides
            neck = parts.UnetBridge(widths, strides, 8, parts.EncoderUpsampleBlock, first_stride=4)
            decoder = parts.UNetDecoder(neck.out_channels, neck.out_strides, Step, upsample_scale=2)
            head = parts.FPNHead(decoder.out_channels, num_classes, 32, decoder.out_strides)
            return encoder, neck, decoder, head

    return Own


def build(release, case):
    name, options = CASES[case]
    if name == "one channel":
        import torchvision

        return features(release).get_resnet1d(torchvision.models.resnet18())
    if name == "features":
        return features(release).ResnetEncoder(**options)
    parts = segmentation(release)
    return (_subclass(parts) if name == "subclass" else getattr(parts, name))(**options)


def checksum(tensors):
    """Two sums, of which the second also depends on where each number stands."""
    flat = torch.cat([it.detach().double().flatten() for it in tensors] or [torch.zeros(1)])
    return [flat.abs().sum().item(), (flat[::7] * torch.arange(len(flat[::7])).cos()).sum().item()]


def _redraw(model):
    """The last digit of a float32 draw depends on the CPU, and that is enough to flip a ReLU."""
    for weight in model.parameters():
        draw = torch.rand(weight.shape, dtype=torch.float64) - 0.5
        weight.data = draw + 0.25 if weight.dim() == 1 else 3 * draw / weight[0].numel() ** 0.5


def summary(release, case):
    torch.manual_seed(0)
    model = build(release, case)
    layout = [(key, list(it.shape)) for key, it in model.state_dict().items()]
    layout += [(key, it.requires_grad) for key, it in model.named_parameters()]
    layout += [key for key, _ in model.named_modules()]
    found = {
        "layout": hashlib.sha256(repr(layout).encode()).hexdigest()[:16],
        "frozen": sum(not it.requires_grad for it in model.parameters()),
        "out_features": getattr(model, "out_features", None),
        "weights": checksum(model.state_dict().values()),
        "draw after building": torch.rand(1).item(),
    }
    _redraw(model.double())
    size = 16 if case in PLAIN else 64
    images = torch.rand(2, 1 if case == "one channel" else 3, size, size).double()
    output = model(images.requires_grad_())
    maps = output if isinstance(output, list) else [output]
    sum(it.sin().mean() for it in maps).backward()
    return found | {
        "shapes": str([list(it.shape) for it in maps]),
        "output": checksum(maps),
        "gradients": checksum(it.grad for it in model.parameters() if it.grad is not None),
        "buffers": checksum(model.buffers()),
        "draw after a step": torch.rand(1).item(),
    }
