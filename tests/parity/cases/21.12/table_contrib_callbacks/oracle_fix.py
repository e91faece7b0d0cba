"""Lets a soft update with an epoch scope happen whichever loader ran last."""

import tables.soft_update_fix  # noqa: F401
