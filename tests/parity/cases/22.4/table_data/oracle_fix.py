"""Before Python 3.11, `random.sample` took a set as a tuple. BalanceBatchSampler relies on it."""

import random

_sample = random.sample
random.sample = lambda population, k: _sample(tuple(population), k)
