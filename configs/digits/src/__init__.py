from catalyst.dl import SupervisedRunner as Runner
from catalyst.dl import registry

from .experiment import Experiment
from .model import DigitNet

__all__ = ["Experiment", "Runner"]

registry.Model(DigitNet)
