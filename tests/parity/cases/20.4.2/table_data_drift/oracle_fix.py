"""Restores what Catalyst used of libraries that have since removed it."""

import tables.removed  # noqa: F401
