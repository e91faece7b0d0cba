"""The hard triplets of 20.x."""

from torch import Tensor

from bridge.data import triplets
from bridge.utils.tensors import normalize


class HardTripletsSampler(triplets.HardTripletsSampler):
    """Normalises with an epsilon added to the length, which can decide between near ties."""

    def _on_sphere(self, points: Tensor) -> Tensor:
        return normalize(points)


class FirstHardTripletsSampler(HardTripletsSampler):
    """As 20.07 spelt its argument."""

    def __init__(self, need_norm: bool = False) -> None:
        super().__init__(need_norm)
