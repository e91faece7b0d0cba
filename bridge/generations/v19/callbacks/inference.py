"""Collecting a model's outputs."""

from bridge.generations.experiments.callbacks.inference import Collecting
from bridge.generations.v19.callback import Callback


class InferCallback(Collecting, Callback):
    """Keeps the last loader's outputs in `predictions`; may save `{loader}.{key}.npy` files."""
