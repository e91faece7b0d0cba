import probe
from catalyst.dl import ConfigExperiment, registry
from catalyst.dl import SupervisedRunner as Runner

from .parts import History, Net

__all__ = ["Experiment", "Runner"]

registry.Model(Net)
registry.Callback(History)


class Experiment(ConfigExperiment):
    def get_datasets(self, stage, **others):
        probe.record("data_params", sorted(others))
        return {"train": probe.digits(0, 110), "valid": probe.digits(110, 160)}

    def _postprocess_model_for_stage(self, stage, model):
        model.body.bias.requires_grad_(stage != "tune")
        return model
