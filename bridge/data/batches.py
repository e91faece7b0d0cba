"""Samplers that decide which rows share a batch."""

import itertools
import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from torch.utils.data import BatchSampler, Sampler

from bridge.data.balanced import draw_rows, rows_by_label
from bridge.errors import UsageError

_BUCKET_WIDTH = 64


def _check_batch_shape(labels: list[Any], classes: int, samples: int) -> None:
    sizes = Counter(labels)
    if not 1 < classes <= len(sizes):
        raise UsageError(f"a batch can hold from 2 to {len(sizes)} classes, not {classes}")
    if samples < 2:
        raise UsageError(f"a batch needs at least 2 samples of each class, not {samples}")
    if single := [label for label, size in sizes.items() if size == 1]:
        raise UsageError(f"each class needs at least 2 samples, but these have one: {single}")


class BatchBalanceClassSampler(Sampler[list[int]]):
    """A batch sampler: `num_classes` random classes, with `num_samples` rows of each."""

    def __init__(
        self, labels: Any, num_classes: int, num_samples: int, num_batches: int | None = None
    ) -> None:
        plain = np.array(labels).tolist()
        _check_batch_shape(plain, num_classes, num_samples)
        self._labels = list(set(plain))  # the draws depend on this order
        self._num_classes = num_classes
        self._num_samples = num_samples
        self._num_batches = num_batches or len(plain) // self.batch_size
        self.lbl2idx = rows_by_label(np.array(plain))

    @property
    def batch_size(self) -> int:
        return self._num_classes * self._num_samples

    @property
    def batches_in_epoch(self) -> int:
        return self._num_batches

    def _draw_batch(self) -> list[int]:
        classes = random.sample(self._labels, self._num_classes)
        return [
            row for label in classes for row in draw_rows(self.lbl2idx[label], self._num_samples)
        ]

    def __iter__(self) -> Iterator[list[int]]:
        return iter([self._draw_batch() for _ in range(self._num_batches)])

    def __len__(self) -> int:
        return self._num_batches


class BalanceBatchSampler(Sampler[int]):
    """Gives `k` rows of each class in turn, for a loader whose batches hold `p` classes.

    A class that would be alone in the last batch is left out.
    """

    def __init__(self, labels: Any, p: int, k: int) -> None:
        self._labels = np.array(labels)
        _check_batch_shape(self._labels.tolist(), p, k)
        self._classes = set(self._labels.tolist())
        self._rows = rows_by_label(self._labels)
        self._p = p
        self._k = k
        self._num_epoch_classes = len(self._classes) - (len(self._classes) % p == 1)

    @property
    def batch_size(self) -> int:
        return self._p * self._k

    @property
    def batches_in_epoch(self) -> int:
        return math.ceil(self._num_epoch_classes / self._p)

    def _draw_class(self, rows: list[int]) -> list[int]:
        distinct = random.sample(rows, min(self._k, len(rows)))
        return distinct + random.choices(rows, k=self._k - len(distinct))

    def __iter__(self) -> Iterator[int]:
        classes = random.sample(tuple(self._classes), self._num_epoch_classes)
        return iter([row for label in classes for row in self._draw_class(self._rows[label])])

    def __len__(self) -> int:
        return self._num_epoch_classes * self._k


class DynamicLenBatchSampler(BatchSampler):
    """Batches rows whose first tensor has a similar amount of padding, for `trim_tensors`."""

    sampler: Any

    def __iter__(self) -> Iterator[list[int]]:
        waiting: dict[int, list[int]] = defaultdict(list)
        for row in self.sampler:
            bucket = int((self.sampler.data_source[row][0] == 0).sum()) // _BUCKET_WIDTH
            waiting[bucket].append(row)
            if len(waiting[bucket]) == self.batch_size:
                yield waiting.pop(bucket)
        rest = itertools.chain.from_iterable(waiting[bucket] for bucket in sorted(waiting))
        yield from BatchSampler(rest, self.batch_size, self.drop_last)
