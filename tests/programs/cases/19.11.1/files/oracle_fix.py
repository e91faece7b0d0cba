"""Restores the image libraries of its time."""

import programs.files_fix  # noqa: F401
