"""Where checkpoint callbacks write if they share a folder."""

import re
from collections.abc import Iterable
from typing import Any

from bridge.notices import notify


def subfolder_of(saver: Any, rivals: Iterable[Any]) -> str:
    """Where it writes, of callbacks whose files have the same names. They come in running order.

    The first that ranks by a metric keeps the folder, since scripts look for the best there.
    """
    savers = dict.fromkeys([*rivals, saver])
    first, *others = sorted(savers, key=lambda rival: rival.metric_key is None)
    if saver is first:
        return ""
    name = _name_of(saver)
    namesakes = [other for other in others if _name_of(other) == name]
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
