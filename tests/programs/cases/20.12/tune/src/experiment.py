from catalyst.dl import ConfigExperiment, SupervisedRunner
from programs.parts import Digits, Net

Runner = SupervisedRunner


class Experiment(ConfigExperiment):
    @staticmethod
    def _get_model(**params):
        return Net(**params)

    def get_datasets(self, stage, **kwargs):
        return {"train": Digits(0, 64), "valid": Digits(64, 96)}
