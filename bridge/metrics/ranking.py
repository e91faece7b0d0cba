"""Metrics of ranked lists. A row holds one user's scores, or the relevance of each item.

torchmetrics' retrieval metrics take one list a call and drop items whose score is not positive,
so the formulas are written out.
"""

from collections.abc import Callable, Iterable
from typing import ClassVar

import torch
from torch import Tensor

from bridge.errors import UsageError, suggest
from bridge.metrics.additive import TopKMetric
from bridge.metrics.formulas import computes
from bridge.metrics.inputs import process_recsys_components
from bridge.notices import notify


def _in_type_of(targets: Tensor, values: Tensor, name: str) -> Tensor:
    """Catalyst held intermediate values in the targets' type, which may not be able to."""
    converted = values.to(targets.dtype)
    if not targets.is_floating_point() and (converted != values).any():
        notify(
            f"with {targets.dtype} targets {name} is rounded on the way and so is wrong, as in "
            "Catalyst; pass float targets for the true value"
        )
    return converted


@computes("recall_at_k")
def hitrate(
    outputs: Tensor, targets: Tensor, topk: Iterable[int], zero_division: int = 0
) -> list[Tensor]:
    """Recall at each k. A row with nothing relevant scores `zero_division`."""
    ranked, relevant = process_recsys_components(outputs, targets), targets.sum(1)
    return [(ranked[:, :k].sum(1) / relevant).nan_to_num(zero_division).mean() for k in topk]


def share_relevant(outputs: Tensor, targets: Tensor, k: int = 10) -> Tensor:
    """Each row's precision at k, which was called the hit rate before 21.04."""
    first = process_recsys_components(outputs, targets)[:, :k]
    return first.sum(1) / first.shape[1]


@computes("precision_at_k")
def mean_share_relevant(outputs: Tensor, targets: Tensor, topk: Iterable[int]) -> list[Tensor]:
    return [share_relevant(outputs, targets, k).mean() for k in topk]


def reciprocal_rank(outputs: Tensor, targets: Tensor, k: int) -> Tensor:
    """A column: 1 / the rank of the most relevant item among each row's first k, or 0."""
    best, place = process_recsys_components(outputs, targets)[:, :k].max(1, keepdim=True)
    return (_in_type_of(targets, place, "MRR") + 1.0).reciprocal().masked_fill(best == 0, 0)


@computes("mrr")
def mrr(outputs: Tensor, targets: Tensor, topk: Iterable[int]) -> list[Tensor]:
    return [reciprocal_rank(outputs, targets, k).mean() for k in topk]


def average_precision(outputs: Tensor, targets: Tensor, k: int) -> Tensor:
    """For each row, the mean precision at the relevant items among its first k, or 0."""
    ranked = process_recsys_components(outputs, targets)[:, :k]
    ranks = torch.arange(1, ranked.shape[1] + 1, device=ranked.device)
    at_hits = _in_type_of(targets, ranked.cumsum(1) / ranks, "MAP") * ranked
    return (at_hits.sum(1) / at_hits.count_nonzero(dim=1)).nan_to_num(0)


@computes("map")
def mean_average_precision(outputs: Tensor, targets: Tensor, topk: Iterable[int]) -> list[Tensor]:
    return [average_precision(outputs, targets, k).mean() for k in topk]


def average_precision_of_all(outputs: Tensor, targets: Tensor) -> Tensor:
    return average_precision(outputs, targets, outputs.shape[1])


@computes("map_of_first_rows")
def mean_average_precision_of_first_rows(
    outputs: Tensor, targets: Tensor, topk: Iterable[int]
) -> list[Tensor]:
    """MAP in 20.12 and 21.03, where k cuts the rows instead of the items."""
    notify(
        "as in this release of Catalyst, MAP@k scores all items of a batch's first k rows, not the "
        "first k items of all rows; 21.03.1 corrects it"
    )
    of_rows = average_precision_of_all(outputs, targets)
    return [of_rows[: min(k, outputs.shape[1])].mean() for k in topk]


def dcg(outputs: Tensor, targets: Tensor, gain_function: str = "exp_rank") -> Tensor:
    """The discounted gain at each rank, not summed."""
    if gain_function not in (known := ("exp_rank", "linear_rank")):
        problem = f"there is no gain function `{gain_function}`"
        raise UsageError(problem, fix=suggest(gain_function, known))
    ranked = process_recsys_components(outputs, targets)
    ranks = torch.arange(1, ranked.shape[1] + 1, dtype=torch.float32, device=ranked.device)
    if gain_function == "exp_rank":
        return (2**ranked - 1) * (ranks + 1).log2().reciprocal()
    return ranked * ranks.clamp(min=2).log2().reciprocal()


def ndcg_of_rows(
    outputs: Tensor, targets: Tensor, topk: Iterable[int], gain_function: str
) -> list[Tensor]:
    """The gain of the first k over that of the ideal order; 0 for a row with nothing relevant."""
    gains, ideal = dcg(outputs, targets, gain_function), dcg(targets, targets, gain_function)
    totals = ((gains[:, :k].sum(1), ideal[:, :k].sum(1)) for k in topk)
    return [(gained / best).masked_fill(best == 0, 0) for gained, best in totals]


@computes("ndcg")
def ndcg(
    outputs: Tensor, targets: Tensor, topk: Iterable[int], gain_function: str = "exp_rank"
) -> list[Tensor]:
    return [rows.mean() for rows in ndcg_of_rows(outputs, targets, topk, gain_function)]


class RankingMetric(TopKMetric):
    _formula: ClassVar[tuple[str, Callable[..., list[Tensor]]]]

    def __init__(
        self,
        topk: Iterable[int] | None = None,
        compute_on_call: bool = True,
        prefix: str | None = None,
        suffix: str | None = None,
    ) -> None:
        super().__init__(*self._formula, topk, compute_on_call, prefix, suffix)


class HitrateMetric(RankingMetric):
    _formula = ("hitrate", hitrate)


class MRRMetric(RankingMetric):
    _formula = ("mrr", mrr)


class MAPMetric(RankingMetric):
    _formula = ("map", mean_average_precision)


class NDCGMetric(RankingMetric):
    _formula = ("ndcg", ndcg)
