"""Convolutions, norms and resizing, of which the blocks are made."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from bridge.contrib.checks import check_choice

ModuleFactory = Callable[..., Any]


class ABN(nn.Module):
    """A batch norm and an activation of `torch.nn`, either of which can be left out."""

    def __init__(
        self,
        num_features: int,
        activation: str | None = "leaky_relu",
        batchnorm_params: dict[str, Any] | None = None,
        activation_params: dict[str, Any] | None = None,
        use_batchnorm: bool = True,
    ) -> None:
        super().__init__()
        self.net = nn.Sequential()
        if use_batchnorm:
            self.net.append(nn.BatchNorm2d(num_features, **(batchnorm_params or {})))
        if str(activation).lower() != "none":
            self.net.append(_activation(str(activation), activation_params or {}))

    def forward(self, x: Tensor) -> Tensor:
        return self.net(x)


def _activation(name: str, options: dict[str, Any]) -> nn.Module:
    name = "LeakyReLU" if name == "leaky_relu" else name
    check_choice("activation", name, nn.modules.__all__)
    kind = getattr(nn, name)
    if "inplace" in inspect.signature(kind.__init__).parameters:
        options = {"inplace": True, **options}
    return kind(**options)


def conv_stack(
    in_channels: int,
    out_channels: int,
    abn_block: ModuleFactory = ABN,
    activation: str | None = "ReLU",
    kernel_size: int = 3,
    padding: int = 1,
    first_stride: int = 1,
    second_stride: int = 1,
    complexity: int = 1,
    **kwargs: Any,
) -> nn.Sequential:
    """A convolution with its norm and activation, then a second that runs `complexity` times."""

    def unit(channels: int, stride: int) -> list[nn.Module]:
        conv = nn.Conv2d(channels, out_channels, kernel_size, stride, padding, bias=False, **kwargs)
        return [conv, abn_block(out_channels, activation=activation)]

    first = unit(in_channels, first_stride)
    second = unit(out_channels, second_stride) if complexity > 0 else []
    return nn.Sequential(*first, *second * complexity)


def resize(
    x: Tensor,
    scale: float | None = None,
    size: Sequence[int] | None = None,
    interpolation_mode: str = "bilinear",
    align_corners: bool | None = True,
) -> Tensor:
    """By `scale`, or else to `size`. Only the modes that interpolate have corners to align."""
    corners = align_corners if interpolation_mode.endswith(("linear", "cubic")) else None
    return F.interpolate(x, size if scale is None else None, scale, interpolation_mode, corners)


class Resizes(nn.Module):
    """The base of parts that enlarge a map as their attributes say."""

    interpolation_mode: str
    align_corners: bool | None

    def _resize(self, x: Tensor, scale: float | None, size: Sequence[int] | None = None) -> Tensor:
        return resize(x, scale, size, self.interpolation_mode, self.align_corners)


class Freezable(nn.Module):
    """The base of encoders, bridges, decoders and heads."""

    def set_requires_grad(self, requires_grad: Any) -> None:
        self.requires_grad_(bool(requires_grad))
