from collections import OrderedDict

import numpy as np
from catalyst.data import BalanceClassSampler, FilteringCollateFn
from catalyst.dl import ConfigExperiment
from torch.utils.data import BatchSampler, DistributedSampler, RandomSampler

from .dataset import NoisyDigits


def seed_numpy(worker):
    np.random.seed(1000 + worker)


class Experiment(ConfigExperiment):
    def get_datasets(self, stage, loaders_params=None):
        train, extra = NoisyDigits(0, 100), NoisyDigits(100, 170)
        valid, holdout = NoisyDigits(170, 220), NoisyDigits(220, 270)
        datasets = OrderedDict()
        if stage == "samplers":
            datasets["train"] = {
                "dataset": train,
                "sampler": BalanceClassSampler(train.labels.tolist(), 9),
                "collate_fn": FilteringCollateFn("row"),
                "batch_size": 5,  # loses to data_params
            }
            datasets["train_extra"] = {
                "dataset": extra,
                "batch_sampler": BatchSampler(RandomSampler(extra), 30, False),
            }
            datasets["valid"] = valid
            datasets["holdout"] = {"dataset": holdout, "shuffle": True}
        elif stage == "workers":
            datasets["train"] = train
            datasets["valid"] = {"dataset": valid, "worker_init_fn": seed_numpy}
        else:
            shard = DistributedSampler(train, num_replicas=2, rank=1)
            datasets["valid"] = valid
            datasets["train"] = {"dataset": train, "sampler": shard}
        return datasets
