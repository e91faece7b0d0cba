"""How the metric objects of early 21.x name and return their values."""

import functools
from dataclasses import dataclass

from bridge import releases


@dataclass(frozen=True)
class Variant:
    averages_lack_underscore: bool
    """`/micro`, not `/_micro`."""

    auc_has_only_mean: bool
    """And it applies a sigmoid if a score is above 1."""

    overlap_computes_by_name: bool
    """`compute` gives what `compute_key_value` does."""

    repeats_top_one: bool
    """A top-k metric also reports its value at 1 under its bare name."""

    cmc_suffix_precedes_depth: bool


_LAST_RELEASE = {
    "averages_lack_underscore": "21.03.2",
    "auc_has_only_mean": "21.03.2",
    "overlap_computes_by_name": "21.04.2",
    "repeats_top_one": "21.09",
    "cmc_suffix_precedes_depth": "21.09",
}


def variant() -> Variant:
    """That of the release in force."""
    return _variant_of(releases.current(21).numbers)


@functools.cache
def _variant_of(release: tuple[int, ...]) -> Variant:
    rows = _LAST_RELEASE.items()
    return Variant(**{name: release <= releases.find(last).numbers for name, last in rows})
