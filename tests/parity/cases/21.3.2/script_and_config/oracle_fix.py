import copy
import importlib

import torch

# PyTorch gained a HuberLoss later, and the registry refuses a second one of that name.
del torch.nn.modules.HuberLoss
torch.nn.modules.__all__.remove("HuberLoss")

# A stage emptied the `loaders_params` and `samplers_params` that it shared with later ones.
config = importlib.import_module("catalyst.runners.config")
build = config.get_loaders_from_params
config.get_loaders_from_params = lambda datasets_fn, **params: build(
    datasets_fn=datasets_fn, **copy.deepcopy(params)
)

importlib.import_module("best_on_end")  # it imports Catalyst, which needs the above
