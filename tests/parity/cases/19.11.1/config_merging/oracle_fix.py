"""Lets --batch-size reach the loaders, where 19.11.1 only writes it into `args`."""

from catalyst.dl import ConfigExperiment

init = ConfigExperiment.__init__


def init_with_batch_size(self, config):
    if (size := config.get("args", {}).get("batch_size")) is not None:
        config["stages"]["data_params"]["batch_size"] = size
    init(self, config)


ConfigExperiment.__init__ = init_with_batch_size
