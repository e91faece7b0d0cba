"""Collecting a model's outputs."""

from bridge.generations.v19.callbacks import inference as v19
from bridge.generations.v20.callback import Callback


class InferCallback(v19.InferCallback, Callback):
    """Keeps the last loader's outputs in `predictions`; may save `{loader}.{key}.npy` files."""

    def __init__(self, out_dir: str | None = None, out_prefix: str | None = None) -> None:
        super().__init__(out_dir, out_prefix)
        Callback.__init__(self, self.order)
