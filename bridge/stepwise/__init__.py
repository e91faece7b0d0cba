"""Training by steps, without epochs, as in the fast_abs_rl summariser. See docs/stepwise.md."""

from bridge.stepwise.functions import basic_validate, compute_loss, get_basic_grad_fn, val_step
from bridge.stepwise.pipeline import BasicPipeline
from bridge.stepwise.trainer import BasicTrainer

__all__ = [
    "BasicPipeline",
    "BasicTrainer",
    "basic_validate",
    "compute_loss",
    "get_basic_grad_fn",
    "val_step",
]
