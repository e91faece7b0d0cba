from collections import OrderedDict

import probe
from catalyst.dl import ConfigExperiment
from torch.utils.data import TensorDataset


def noisy_digits(start, stop):
    """Every third label is wrong, so a confident model has a high loss."""
    features, labels = probe.digits(start, stop).tensors
    labels[::3] = (labels[::3] + 1) % 10
    return TensorDataset(features, labels)


class Experiment(ConfigExperiment):
    def get_datasets(self, stage, **kwargs):
        return OrderedDict(train=probe.digits(0, 200), holdout=noisy_digits(200, 290))
