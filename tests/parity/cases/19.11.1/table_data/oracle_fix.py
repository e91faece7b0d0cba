"""Keeps a transform that works in place from changing the samples in ListDataset's cache."""

import copy

from catalyst.data.dataset import ListDataset

initialise = ListDataset.__init__


def transform_copies(self, *args, **kwargs):
    initialise(self, *args, **kwargs)
    transform = self.dict_transform
    if transform is not None and self.cache_prob > 0 and not self.cache_transforms:
        self.dict_transform = lambda sample: transform(copy.deepcopy(sample))


ListDataset.__init__ = transform_copies
