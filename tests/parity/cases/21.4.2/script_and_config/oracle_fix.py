import importlib

import torch

# PyTorch gained a HuberLoss later, and the registry refuses a second one of that name.
del torch.nn.modules.HuberLoss
torch.nn.modules.__all__.remove("HuberLoss")

importlib.import_module("best_on_end")  # it imports Catalyst, which needs the above
