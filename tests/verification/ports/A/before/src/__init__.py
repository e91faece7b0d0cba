from catalyst.dl import SupervisedRunner as Runner
from catalyst.registry import Callback, Model

from .callbacks import MacroF1, Mixup
from .experiment import Experiment
from .model import Net

__all__ = ["Experiment", "Runner"]

Model(Net)
Callback(MacroF1)
Callback(Mixup)
