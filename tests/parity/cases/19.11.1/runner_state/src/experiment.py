from collections import OrderedDict

import probe
from catalyst.dl import ConfigExperiment

from .inspector import draw


class Experiment(ConfigExperiment):
    def get_datasets(self, stage):
        probe.record(f"{stage} get_datasets", draw())
        return OrderedDict(train=probe.digits(0, 50), holdout=probe.digits(50, 70))
