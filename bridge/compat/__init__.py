"""Replaces Catalyst: release detection, and the import hook that serves a release's names."""
