from collections import OrderedDict

import probe
from catalyst.dl import ConfigExperiment


class Experiment(ConfigExperiment):
    def get_datasets(self, stage, **kwargs):
        return OrderedDict(train=probe.digits(0, 200), valid=probe.digits(200, 290))
