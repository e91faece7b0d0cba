"""Applies the `shuffle` that comes with a dataset, where 19.11.1 goes by the loader's name."""

from catalyst.dl import ConfigExperiment
from torch.utils.data import RandomSampler

get_loaders = ConfigExperiment.get_loaders


def with_sampler(source):
    if isinstance(source, dict) and source.get("shuffle") and source.get("sampler") is None:
        return {**source, "sampler": RandomSampler(source["dataset"])}
    return source


def get_loaders_with_shuffle(self, stage):
    get_datasets = self.get_datasets
    self.get_datasets = lambda **params: type(found := get_datasets(**params))(
        (name, with_sampler(source)) for name, source in found.items()
    )
    try:
        return get_loaders(self, stage)
    finally:
        del self.get_datasets


ConfigExperiment.get_loaders = get_loaders_with_shuffle
