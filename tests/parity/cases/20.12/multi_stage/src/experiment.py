from collections import OrderedDict

import probe
from catalyst import utils
from catalyst.dl import ConfigExperiment
from torch.utils.data import TensorDataset


def noisy_digits(start, stop):
    """Every third label is wrong, so a confident model has a high loss."""
    features, labels = probe.digits(start, stop).tensors
    labels[::3] = (labels[::3] + 1) % 10
    return TensorDataset(features, labels)


class Experiment(ConfigExperiment):
    def get_model(self, stage):
        model = super().get_model(stage)
        if stage == "head_only":
            utils.set_requires_grad(model.body, False)
        return model

    def get_datasets(self, stage, **kwargs):
        if stage.startswith("infer"):
            return OrderedDict(infer=probe.digits(300, 340))
        return OrderedDict(train=probe.digits(0, 200), valid=noisy_digits(200, 290))
