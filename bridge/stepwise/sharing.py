"""A pipeline on several ranks: whose batch is whose, and numbers that all agree on."""

import contextlib
import random
from collections.abc import Iterator

from bridge.base.distributed import all_gather, get_rank, get_world_size
from bridge.base.fingerprints import checksum
from bridge.runtime.coordination import random_state
from bridge.stepwise.functions import Batch
from bridge.stepwise.pipeline import BasicPipeline
from bridge.utils.seeding import set_global_seed


class DealtBatches(Iterator[Batch]):
    """Every rank reads a pipeline's whole stream of batches, and keeps its own turns."""

    def __init__(self, pipeline: BasicPipeline) -> None:
        self._pipeline = pipeline
        self._source: Iterator[Batch] | None = vars(pipeline).get("_batches")
        self.was_read = False

    def __next__(self) -> Batch:
        if self._source is None:  # only now, since a subclass's `batches` may refuse to be called
            self._source = self._pipeline.batches()
        self.was_read = True
        return [next(self._source) for _ in range(get_world_size())][get_rank()]

    @contextlib.contextmanager
    def standing_in(self) -> Iterator["DealtBatches"]:
        attributes = vars(self._pipeline)
        attributes["_batches"] = self
        try:
            yield self
        finally:
            if attributes.get("_batches") is self:
                del attributes["_batches"]
                if self._source is not None:
                    attributes["_batches"] = self._source


def mean_over_ranks(log: dict[str, float]) -> dict[str, float]:
    logs = all_gather(log)
    keys = dict.fromkeys(key for own in logs for key in own)
    return {key: _mean([own[key] for own in logs if key in own]) for key in keys}


def _mean(values: list[float]) -> float:
    return sum(values) / len(values)


def of_first_rank(log: dict[str, float]) -> dict[str, float]:
    return all_gather(log)[0]


def seed_ranks_apart() -> None:
    """All ranks enter a script with one random state. Seeds that it gave each of them stay."""
    if len(set(all_gather(checksum(random_state.capture())))) == 1 and get_rank() > 0:
        set_global_seed(random.getrandbits(31) + get_rank())
