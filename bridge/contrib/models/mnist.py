"""The two convolutional nets of Catalyst's examples, for 1 x 28 x 28 images."""

from torch import Tensor, nn

from bridge.contrib.layers.common import Flatten, Normalize

_FLAT_SIZE = 64 * 12 * 12


class MnistSimpleNet(nn.Module):
    """Gives embeddings of unit length, or logits if `normalize` is false."""

    def __init__(self, out_features: int, normalize: bool = True) -> None:
        super().__init__()
        self._net = nn.Sequential(
            *(nn.Conv2d(1, 32, 3), nn.ReLU()),
            *(nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2), Flatten()),
            *(nn.Linear(_FLAT_SIZE, 128), nn.ReLU()),
            nn.Linear(128, out_features),
        )
        if normalize:
            self._net.append(Normalize())

    def forward(self, x: Tensor) -> Tensor:
        return self._net(x)


class MnistBatchNormNet(nn.Module):
    """Like `MnistSimpleNet`, with leaky ReLUs and batch norm, also after the last layer."""

    def __init__(self, out_features: int) -> None:
        super().__init__()
        self._net = nn.Sequential(
            *(nn.Conv2d(1, 32, 3), nn.LeakyReLU(), nn.BatchNorm2d(32)),
            *(nn.Conv2d(32, 64, 3), nn.LeakyReLU(), nn.MaxPool2d(2), Flatten()),
            *(nn.BatchNorm1d(_FLAT_SIZE), nn.Linear(_FLAT_SIZE, 128), nn.LeakyReLU()),
            *(nn.Linear(128, out_features), nn.BatchNorm1d(out_features)),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self._net(x)
