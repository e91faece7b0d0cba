"""Gives a continued optimizer its layerwise options back, which 19.11.1 overwrites."""

import copy

from catalyst.dl import ConfigExperiment
from catalyst.dl.utils import process_model_params

get_optimizer = ConfigExperiment.get_optimizer


def get_optimizer_with_layerwise(self, stage, model):
    params = copy.deepcopy(self.stages_config[stage]["optimizer_params"])
    optimizer = get_optimizer(self, stage, model)
    if params.get("load_from_previous_stage"):
        fresh = process_model_params(model, params["layerwise_params"])
        for group, own in zip(optimizer.param_groups, fresh, strict=True):
            group.update({key: value for key, value in own.items() if key != "params"})
    return optimizer


ConfigExperiment.get_optimizer = get_optimizer_with_layerwise
