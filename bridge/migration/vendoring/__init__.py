"""Writes the library code that a project uses into it, so that it needs bridge no more."""

from bridge.migration.vendoring.project import added_requirements, remaining_uses, vendor

__all__ = ["added_requirements", "remaining_uses", "vendor"]
