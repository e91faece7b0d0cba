from collections import OrderedDict

import probe
from catalyst.dl import ConfigExperiment


class Experiment(ConfigExperiment):
    def get_datasets(self, stage, splits):
        return OrderedDict((name, probe.digits(*rows)) for name, rows in splits.items())
