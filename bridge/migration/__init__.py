"""Writes a Catalyst config project out as a Lightning project."""
