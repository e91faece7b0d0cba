"""Corrects `reinitialize_after_pruning`."""

import tables.pruning_fix  # noqa: F401
