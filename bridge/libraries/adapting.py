"""Adapts each moved library as it is imported, in this process and in those that it spawns."""

import functools
import runpy
import sys
from pathlib import Path
from typing import Any

from bridge.base.importing import when_imported
from bridge.libraries import aliases
from bridge.libraries.albumentations_arguments import refuse_dropped_arguments
from bridge.libraries.explaining import explain_uncaught_errors
from bridge.libraries.scheduler_verbose import SCHEDULERS, restore_verbose


@functools.cache
def adapt_libraries() -> None:
    aliases.restore_collections()
    explain_uncaught_errors()
    when_imported("numpy", aliases.restore_numpy)
    when_imported(SCHEDULERS, restore_verbose)
    when_imported("albumentations", _adapt_albumentations)
    when_imported("multiprocessing.spawn", _adapt_spawned_processes)


def _adapt_albumentations() -> None:
    from bridge.libraries.albumentations_seed import follow_global_seed  # it imports NumPy

    follow_global_seed()
    refuse_dropped_arguments()


class _AdaptsWhenUnpickled:
    def __reduce__(self) -> tuple[Any, ...]:
        return runpy.run_path, (str(Path(__file__).with_name("spawned.py")),)


def _adapt_spawned_processes() -> None:
    """A worker may never import `catalyst`. It first unpickles this data, then any user's code."""
    spawn: Any = sys.modules["multiprocessing.spawn"]
    describe = spawn.get_preparation_data

    @functools.wraps(describe)
    def describe_and_adapt(name: str) -> dict[str, Any]:
        return {**describe(name), "bridge": _AdaptsWhenUnpickled()}

    spawn.get_preparation_data = describe_and_adapt
