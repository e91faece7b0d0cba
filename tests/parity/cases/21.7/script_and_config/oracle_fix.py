import importlib

import torch

# PyTorch gained a HuberLoss later, and the registry refuses a second one of that name.
del torch.nn.modules.HuberLoss
torch.nn.modules.__all__.remove("HuberLoss")

# The registry copies a scheduler's arguments, so it scheduled an optimizer that did not train.
torch.optim.Optimizer.__deepcopy__ = lambda self, memo: self

importlib.import_module("best_on_end")  # it imports Catalyst, which needs the above
