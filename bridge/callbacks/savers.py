"""What checkpoint callbacks rank an epoch by, and where they write if they share a folder."""

import re
from collections.abc import Iterable
from typing import Any

from bridge.base.lookup import loader_metric
from bridge.callbacks.flow import was_skipped
from bridge.callbacks.ranking import worst_score
from bridge.notices import notify


def score_of_epoch(runner: Any, loader: str | None, metric: str | None, minimize: bool) -> float:
    if was_skipped(runner, loader):
        return worst_score(minimize)
    return loader_metric(runner.epoch_metrics, loader, metric)


def subfolder_of(saver: Any, rivals: Iterable[Any]) -> str:
    """Where it writes, of callbacks whose files have the same names. They come in running order.

    The first that ranks by a metric keeps the folder, since scripts look for the best there.
    """
    first, *others = sorted(dict.fromkeys([*rivals, saver]), key=lambda it: it.metric_key is None)
    if saver is first:
        return ""
    name = _name_of(saver)
    namesakes = [it for it in others if _name_of(it) == name]
    if index := namesakes.index(saver):
        name = f"{name}_{index + 1}"
    notify(
        f"two checkpoint callbacks share {saver.logdir}, so one saves into its subfolder `{name}`; "
        "in Catalyst they replaced and deleted each other's files"
    )
    return name


def _name_of(saver: Any) -> str:
    if saver.metric_key is None:
        return "latest"
    return re.sub(r"\W+", "_", f"by_{saver.loader_key}_{saver.metric_key}")
