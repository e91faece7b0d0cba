"""Cumulative matching: the share of queries with a match among their k nearest gallery items.

torchmetrics' hit rate takes one query a call, so it is written out.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from bridge.descriptions.metrics import Formula, Metric
from bridge.errors import UsageError
from bridge.metrics.accumulative import AccumulativeMetric, notify_if_short
from bridge.metrics.pooling import over_all_ranks


def cmc_score_count(distances: Tensor, conformity_matrix: Tensor, topk: int = 1) -> float:
    """The score, from distances and matches with a row per query."""
    nearest = distances.argsort()[:, :topk]
    return conformity_matrix.bool().gather(1, nearest).any(1).float().mean().item()


def cmc_score(
    query_embeddings: Tensor, gallery_embeddings: Tensor, conformity_matrix: Tensor, topk: int = 1
) -> float:
    """The score under Euclidean distance."""
    distances = torch.cdist(query_embeddings, gallery_embeddings)
    return cmc_score_count(distances, conformity_matrix, topk)


def masked_cmc_score(
    query_embeddings: Tensor,
    gallery_embeddings: Tensor,
    conformity_matrix: Tensor,
    available_samples: Tensor,
    topk: int = 1,
) -> float:
    """The score with the matches that are not available ranked last."""
    hidden = ~available_samples.bool()
    if (hidden & (conformity_matrix == 0)).any():
        raise UsageError("`available_samples` may hide only gallery items that match the query")
    distances = torch.cdist(query_embeddings, gallery_embeddings).masked_fill(hidden, math.inf)
    return cmc_score_count(distances, conformity_matrix, topk)


class QueryGalleryMetric(AccumulativeMetric):
    """`cmc01` and so on; NaN if no batch ran."""

    _formula_name: str
    embeddings_key: str
    is_query_key: str
    topk: Iterable[int]

    def _split(self, key: str) -> tuple[Tensor, Tensor]:
        is_query = self.storage[self.is_query_key] == 1
        return self.storage[key][is_query], self.storage[key][~is_query]

    def _matches(self, key: str) -> Tensor:
        of_queries, of_gallery = self._split(key)
        return of_queries.reshape(-1, 1) == of_gallery

    def _distances(self) -> Tensor:
        queries, gallery = self._split(self.embeddings_key)
        return torch.cdist(queries.float(), gallery.float())

    def _name_at(self, k: int) -> str:
        return self._affixed(f"cmc{k:02d}")

    @over_all_ranks
    def compute_key_value(self) -> dict[str, float]:
        names = [self._name_at(k) for k in self.topk]
        if not self.collected_batches:
            return dict.fromkeys(names, math.nan)
        notify_if_short(self, names[0])
        return dict(zip(names, self.compute(), strict=True))

    def _describe(self) -> Metric:
        return Metric(
            name=self._affixed("cmc"),
            formula=Formula(self._formula_name, {"topk": tuple(self.topk)}),
            reduction="whole_loader",
            loader_names=tuple(map(self._name_at, self.topk)),
        )


class CMCMetric(QueryGalleryMetric):
    """A gallery item matches a query of the same label."""

    _formula_name = "cmc"

    def __init__(
        self,
        embeddings_key: str,
        labels_key: str,
        is_query_key: str,
        topk: Iterable[int] | None = None,
        compute_on_call: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        keys = [embeddings_key, labels_key, is_query_key]
        super().__init__(keys, compute_on_call, prefix, suffix)
        self.embeddings_key, self.labels_key, self.is_query_key = keys
        self.topk = topk or (1,)

    @over_all_ranks
    def compute(self) -> list[float]:
        distances, matches = self._distances(), self._matches(self.labels_key)
        return [cmc_score_count(distances, matches, k) for k in self.topk]


class ReidCMCMetric(QueryGalleryMetric):
    """A gallery item matches a query of the same person; from the same camera it is ranked last."""

    _formula_name = "reid_cmc"

    def __init__(
        self,
        embeddings_key: str,
        pids_key: str,
        cids_key: str,
        is_query_key: str,
        topk: Iterable[int] | None = None,
        compute_on_call: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        keys = [embeddings_key, pids_key, cids_key, is_query_key]
        super().__init__(keys, compute_on_call, prefix, suffix)
        self.embeddings_key, self.pids_key, self.cids_key, self.is_query_key = keys
        self.topk = topk or (1,)

    @over_all_ranks
    def compute(self) -> list[float]:
        same_person = self._matches(self.pids_key)
        hidden = same_person & self._matches(self.cids_key)
        if hidden.all(1).any():
            raise UsageError("for one query, the gallery has only the same person and camera")
        distances = self._distances().masked_fill(hidden, math.inf)
        return [cmc_score_count(distances, same_person, k) for k in self.topk]
